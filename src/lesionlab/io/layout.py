"""What a folder's names say: which files are masks, and which case and sequence each is."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lesionlab.core.errors import Finding, InputError
from lesionlab.io.files import VOLUME_SUFFIXES, stem
from lesionlab.io.masks import read_segmentation

_MASK_WORDS = re.compile(
    r"masks?|seg|segs|segmentations?|rois?|voi|labels?|labelmaps?|gt|groundtruth|annotations?|contours?|gtv"
)
_IMAGE_WORDS = re.compile(r"images?|imgs?|imaging|scans?|photos?|pictures?|volumes?")
_SEQUENCES = re.compile(
    r"t1(w|n|c|ce|gd|post|pre)?|t2(w|f|fs)?|flair|stir|pd|swi|adc|dwi|dce|ct|pet|pt|arterial|venous|portal"
)
SPLITS = {
    "train": "train",
    "training": "train",
    "test": "test",
    "testing": "test",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
}
_DIAGNOSES = re.compile(
    r".*(benign|malign|normal|healthy|control|cancer|tumou?r|n(a)?ev(us|i)|positive|negative|cyst|metasta|grade|class).*"
    r"|.*(\w{3}omas?|myomas?|\w{3}(it|os)is|warthin|pituitary|pneumonia|covid)\b.*|(group|type|stage) \w{1,3}"
    r"|[lh]gg|gbm|mel|nv|bcc|scc|bkl|akiec|df|vasc|hcc|fnh|yes|no|pos|neg"
)
_FILES_TRIED = 6


@dataclass
class Draft:
    """A case as found. `patient` and `names` may identify a person, so they never reach the table."""

    folders: tuple[str, ...]
    names: list[str]
    images: dict[str, Path] = field(default_factory=dict)
    masks: dict[str, Path] = field(default_factory=dict)
    series: dict[str, str] = field(default_factory=dict)
    file_name: str = ""
    patient: str = ""
    key: str = ""
    columns: dict[str, str] = field(default_factory=dict)


@dataclass
class Named:
    """A file's path, cut into folders and words, without those that only give its role or sequence."""

    path: Path
    folders: tuple[str, ...]
    words: tuple[str, ...]
    sequence: str
    is_mask: bool

    @property
    def case(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return self.folders, self.words


def split_words(name: str) -> list[str]:
    """`imagesTr` and `mask01` part where a person would part them; `T1ce` stays whole."""
    spaced = re.sub(r"^(images|labels)T[rs]$", r"\1", name)
    spaced = re.sub(
        r"(?i)(?<![a-z])(mask|seg|label|roi|image|img|scan)(?=\d)|(?<=\d)(?=mask|seg|roi)", r"\1 ", spaced
    )
    return re.findall(r"[^\W_]+", spaced.lower().replace("ground_truth", "gt").replace("ground truth", "gt"))


def name_files(files: Sequence[Path], root: Path) -> list[Named]:
    named = [_name(file, root) for file in files]
    _learn_repeated_words(named)
    if not any(file.is_mask for file in named):
        _find_mask_folders(named)
    if not any(file.is_mask for file in named):
        _find_masks_by_content(named)
    _join_series(named)
    return named


def _name(path: Path, root: Path) -> Named:
    is_mask, sequences, folders = path.name.lower().endswith(".seg.nrrd"), [], []
    for folder in path.relative_to(root).parts[:-1]:
        words = split_words(folder)
        is_mask |= any(map(_MASK_WORDS.fullmatch, words)) and not any(map(_IMAGE_WORDS.fullmatch, words))
        if words and all(map(_SEQUENCES.fullmatch, words)):
            sequences += words
        elif not any(_is_role(word) for word in words):
            folders.append(folder)
        elif rest := [
            word for word in words if word in SPLITS or _DIAGNOSES.fullmatch(word) or re.search(r"\d", word)
        ]:
            folders.append("_".join(rest))
    words = split_words(stem(path))
    # Before a number, `pt` is a patient and no PET.
    if words[:1] == ["pt"] and words[1:] and words[1].isdecimal():
        words[:2] = [f"pt{words[1]}"]
    is_mask |= any(map(_MASK_WORDS.fullmatch, words))
    # nnU-Net numbers a case's sequences at the end of their names.
    if re.fullmatch("imagesT[rs]", path.parent.name) and len(words) > 1 and re.fullmatch(r"000\d", words[-1]):
        sequences.append(f"channel{int(words.pop())}")
    sequences += [word for word in words if _SEQUENCES.fullmatch(word)]
    own = tuple(word for word in words if not _is_role(word) and not _SEQUENCES.fullmatch(word))
    return Named(path, tuple(folders), own, "_".join(dict.fromkeys(sequences)), is_mask)


def _is_role(word: str) -> bool:
    return bool(_MASK_WORDS.fullmatch(word) or _IMAGE_WORDS.fullmatch(word))


def _learn_repeated_words(named: Sequence[Named]) -> None:
    """A word that most cases' files end in, such as `delayed` or `tumour`, names a sequence or a mask."""
    by_word = defaultdict(list)
    for file in named:
        in_folders = {word for folder in file.folders for word in split_words(folder)}
        if (
            file.words
            and file.words[-1].isalpha()
            and file.words[-1] not in in_folders
            and not _DIAGNOSES.fullmatch(file.words[-1].replace("tumo", ""))
        ):
            by_word[file.words[-1]].append(file)
    cases = Counter(
        (file.folders, file.words[:-1] if file.words and file.words[-1] in by_word else file.words)
        for file in named
    )
    for word, files in by_word.items():
        has_company = sum(cases[file.folders, file.words[:-1]] > 1 for file in files)
        is_shared = len({file.case for file in files}) > 1
        if not is_shared or len(files) < len(cases) / 2 or has_company < len(files) / 2:
            continue
        is_mask = files[0].is_mask or holds_mask(files[0].path)
        is_picture = files[0].path.suffix.lower() in (".jpg", ".jpeg")
        # Photographs called `left` and `right` are two cases, not two sequences.
        for file in files if is_mask or not is_picture else ():
            file.words, file.is_mask = file.words[:-1], is_mask or file.is_mask
            file.sequence = file.sequence if is_mask else "_".join(filter(None, (file.sequence, word)))


def _find_mask_folders(named: Sequence[Named]) -> None:
    """Two parallel folders of the same file names, whatever they are called."""
    tops = defaultdict(list)
    for file in named:
        tops[file.folders[:1]].append(file)
    if len(tops) == 2 and () not in tops:
        one, other = tops.values()
        is_parallel = {file.words for file in one} & {file.words for file in other}
        if is_parallel and holds_mask(one[0].path) != holds_mask(other[0].path):
            for files in (one, other):
                is_mask = holds_mask(files[0].path)
                for file in files:
                    file.folders, file.is_mask = file.folders[1:], is_mask


def _find_masks_by_content(named: Sequence[Named]) -> None:
    """Masks under any name, such as `Untitled`. All files are read only if the first few hold one."""
    candidates = [file for file in named if file.path.suffix.lower() not in (".jpg", ".jpeg")]
    if any(holds_mask(file.path) for file in candidates[:_FILES_TRIED]):
        for file in candidates:
            file.is_mask = holds_mask(file.path)


def _join_series(named: Sequence[Named]) -> None:
    """`5 t2_tse` and `8 t1_tse` in a patient's folder are one case, though their other words differ."""
    by_folder = defaultdict(list)
    for file in named:
        if file.folders and not file.is_mask:
            by_folder[file.folders].append(file)
    # Were any folder to hold a sequence twice, folders would be classes or sites, and not patients.
    is_one_each = all(len({file.sequence for file in files}) == len(files) for files in by_folder.values())
    if len(by_folder) < 2 or not is_one_each:
        return
    for folders, files in by_folder.items():
        is_scan = all(file.sequence and file.path.name.lower().endswith(VOLUME_SUFFIXES) for file in files)
        if is_scan and len({file.words for file in files}) > 1 and not is_diagnosis(folders[-1]):
            for file in (file for file in named if file.folders == folders):
                is_lesion = file.is_mask and not any(file.words == image.words for image in files)
                file.words = file.words if is_lesion else ()


def is_diagnosis(name: str) -> bool:
    return bool(_DIAGNOSES.fullmatch(" ".join(split_words(name))))


def holds_mask(path: Path) -> bool:
    try:
        return 0 < len(read_segmentation(path).drawn) <= 8
    except InputError:
        return False


def pair_files(named: Sequence[Named]) -> tuple[list[Draft], list[Finding]]:
    """One case for each image, or for each of its masks where it has several."""
    images, masks = ([file for file in named if file.is_mask == wanted] for wanted in (False, True))
    by_case: dict[object, list[Named]] = defaultdict(list)
    for file in images or masks:
        by_case[file.case].append(file)
    # Two files for one sequence, such as a.png beside a.jpg, are two cases.
    groups = [part for files in by_case.values() for part in _one_per_sequence(files)]
    if not images:
        return [_draft([], files) for files in groups], []
    owned, findings = _owners(groups, masks)
    drafts = []
    for index, files in enumerate(groups):
        by_lesion = defaultdict(list)
        for mask in owned[index]:
            by_lesion[mask.case].append(mask)
        lesions = [part for own in by_lesion.values() for part in _one_per_sequence(own)]
        drafts += [_draft(files, own) for own in lesions or [[]]]
    return drafts, findings


def _one_per_sequence(files: Sequence[Named]) -> list[list[Named]]:
    return (
        [list(files)] if len({file.sequence for file in files}) == len(files) else [[file] for file in files]
    )


def _owners(
    groups: Sequence[Sequence[Named]], masks: Iterable[Named]
) -> tuple[dict[int, list[Named]], list[Finding]]:
    """Each mask's case: by folder and name, else by name alone, else as the only case of its folder."""
    index: dict[object, list[int]] = defaultdict(list)
    for number, (first, *_) in enumerate(groups):
        in_folder = tuple(split_words(first.folders[-1])) if first.folders else ()
        for key in {
            ("both", first.case),
            ("name", first.words),
            ("folder", first.folders),
            ("name", in_folder),
        }:
            index[key].append(number)
    owned, findings = defaultdict(list), []
    for mask in masks:
        stems = [mask.words[:length] for length in range(len(mask.words), 0, -1)]
        keys: list[object] = [("both", mask.case), *(("both", (mask.folders, words)) for words in stems)]
        keys += [("name", words) for words in stems]
        found = next((index[key] for key in keys if key in index), None)
        if found is None and (alone := index.get(("folder", mask.folders))):
            # Numbers that differ, as in scan_1 and mask_2, are two cases.
            numbers = [
                {word for word in words if re.search(r"\d", word)}
                for words in (mask.words, groups[alone[0]][0].words)
            ]
            found = None if all(numbers) else alone
        if found and len(found) == 1:
            owned[found[0]].append(mask)
        else:
            problem = (
                f"This mask fits {'several images' if found else 'no image'} by its name, "
                "so it is not in the table."
            )
            findings.append(
                Finding(
                    "warning", "unpaired-mask", problem, "Rename it after its image.", file=str(mask.path)
                )
            )
    return owned, findings


def _draft(images: Sequence[Named], masks: Sequence[Named]) -> Draft:
    first = (images or masks)[0]
    sequences = {file.sequence for file in images}
    name = stem(first.path)
    if len(images) > 1 or first.is_mask or first.sequence:
        kept = [part for part in re.split(r"[\W_]+", name) if part.lower() in first.words]
        name = "_".join(kept if len(kept) == len(first.words) else first.words)
    mask_paths = {mask.sequence if len(masks) > 1 or not images else "": mask.path for mask in masks}
    if len(masks) == 1 and masks[0].sequence in sequences and len(sequences) == 1:
        mask_paths = {"": masks[0].path}
    return Draft(
        first.folders,
        [name, *(stem(file.path) for file in (*images, *masks) if file.words)],
        {file.sequence: file.path for file in images},
        mask_paths,
        file_name=name,
        key="|".join(f"{'/'.join(file.folders)}/{file.path.name}" for file in (first, *masks[:1])),
    )
