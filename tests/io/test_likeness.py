import numpy as np

from lesionlab.core.images import Grid, Image
from lesionlab.io import likeness


def test_copies_are_found_within_and_across_tiles(monkeypatch):
    generator = np.random.default_rng(0)
    pictures = generator.normal(size=(23, 1, 84, 84))
    copies = {(0, 1), (2, 22), (6, 13), (15, 19)}
    for first, second in copies:
        pictures[second] = pictures[first] + generator.normal(0, 0.2, (84, 84)) * (second != 13)
    signatures = [likeness.signature(Image(picture, Grid.regular((1, 84, 84)))) for picture in pictures]
    monkeypatch.setattr(likeness, "_ROWS_AT_ONCE", 5)
    assert sorted(likeness.alike_pairs([*signatures, b"", b""])) == sorted(copies)
