"""Which files a job reads, and where each result goes."""

import glob
import itertools
import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..files import FORMATS


def _is_image(path: Path) -> bool:
    """By its name. Hidden files, such as the ``._*`` companions from macOS, are not."""
    return (
        path.suffix.lower() in FORMATS
        and not path.name.startswith(".")
        and path.is_dir() == (path.suffix.lower() == ".zarr")
    )


def _walk(folder: Path, avoided: Path, seen: frozenset[Path] = frozenset()) -> Iterator[Path]:
    seen |= {folder.resolve()}
    for path in sorted(folder.iterdir()):
        if _is_image(path):
            yield path
        elif path.is_dir() and not path.name.startswith(".") and path.resolve() not in seen | {avoided}:
            yield from _walk(path, avoided, seen)


def _expand(given: Path, output: Path) -> list[tuple[Path, Path]]:
    """The files behind one input, each with its path below the output folder."""
    if given.is_dir() and not _is_image(given):
        root, found = given, list(_walk(given, output))
    elif given.exists():
        root, found = given.parent, [given]
    else:
        root = Path(*itertools.takewhile(lambda part: not glob.has_magic(part), given.parent.parts))
        matches = [Path(match) for match in sorted(glob.glob(str(given), recursive=True))]
        found = [
            p
            for p in matches
            if _is_image(p)
            and (
                output == root.resolve()
                or output not in p.resolve().parents
                or output in root.resolve().parents
            )
        ]
    if not found:
        reason = (
            "holds no image files"
            if given.is_dir()
            else "matches no image files"
            if glob.has_magic(str(given))
            else "does not exist"
        )
        raise FileNotFoundError(f"{given} {reason}")
    return [(path, path.relative_to(root)) for path in found]


def _identity(path: Path) -> str:
    """Names that differ only in case or in the coding of accents are one file on many disks."""
    return unicodedata.normalize("NFC", str(path.resolve())).casefold()


def pair_up(inputs: Iterable[str | os.PathLike[str]], output: Path) -> list[tuple[Path, Path]]:
    """Absolute sources and targets, or an error if a result would replace an input or another result."""
    given, resolved = [Path(path) for path in inputs], output.resolve()
    found = [pair for path in given for pair in _expand(path, resolved)]
    if not found:
        raise ValueError("inputs is empty")
    names_a_file = output.suffix.lower() in FORMATS and (_is_image(output) or not output.is_dir())
    if names_a_file and len(found) > 1:
        raise ValueError(f"{output} names one file, but there are {len(found)} inputs; give a folder")
    one_file = [path for path, _ in found] == given
    if (
        not names_a_file
        and not output.is_dir()
        and (output.exists() or (one_file and output.suffix[1:].isalpha()))
    ):
        raise ValueError(f"{output} is no folder, and has none of the known suffixes: {', '.join(FORMATS)}")

    sources = {_identity(source) for source, _ in found}
    # Replacing a store deletes all that is in it, and a link in it may be the user's only name for an input.
    holders = {
        _identity(folder): source
        for source, _ in found
        for folder in {*source.resolve().parents, *(source.parent.resolve() / source.name).parents}
        if folder.suffix.lower() in FORMATS
    }
    pairs: dict[str, tuple[Path, Path]] = {}
    for source, relative in found:
        target = (output if names_a_file else output / relative).absolute()
        if (key := _identity(target)) in sources:
            raise ValueError(f"{target} is an input, and inputs are never overwritten; choose another output")
        if key in holders:
            raise ValueError(
                f"{target} holds the input {holders[key]}, which would be lost; choose another output"
            )
        if source.is_dir() and source.resolve() in target.resolve().parents:
            raise ValueError(f"{target} lies inside the input {source}; choose another output")
        if (other := pairs.setdefault(key, (source.absolute(), target))[0]).resolve() != source.resolve():
            raise ValueError(f"{other} and {source.absolute()} would both be written to {target}")
    return list(pairs.values())
