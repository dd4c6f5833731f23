"""The time to read text grows with its length and no faster, whatever the text."""

import itertools
import time

from tests.benchmarks.measure import row
from tests.harness.admission.refusal_fragments import PIECES, read_fully


def seconds(text):
    began = time.perf_counter()
    read_fully(text)
    return time.perf_counter() - began


def test_worst_growth():
    texts = list(itertools.product(PIECES[:12], PIECES))
    slowest = sorted(texts, key=lambda pair: seconds(pair[0] + pair[1] * (40_000 // len(pair[1]))))[-8:]
    growths = []
    for head, unit in slowest:
        small, large = (seconds(head + unit * (size // len(unit))) for size in (100_000, 400_000))
        growths.append((large / small, large, head, unit))
    print(*sorted(growths)[-4:], sep="\n")
    growth, large, _, _ = max(growths)
    row("explain, worst text, 100 KB to 400 KB", f"{growth:.1f}x the time, {large:.2f} s", "about 4x", growth < 6)
