"""Every benchmark that can be imported, by its format's name."""

from reelseek.components.data.importers.benchmarks.cgbench import CGBENCH
from reelseek.components.data.importers.benchmarks.ego4d import HAYSTACK_EGO4D
from reelseek.components.data.importers.benchmarks.holmes import VIDEO_HOLMES
from reelseek.components.data.importers.benchmarks.longvideobench import (
    HAYSTACK_LVBENCH,
    LONGVIDEOBENCH,
)
from reelseek.components.data.importers.benchmarks.lvbench import LVBENCH
from reelseek.components.data.importers.benchmarks.mlvu import MLVU
from reelseek.components.data.importers.benchmarks.nextqa import NEXTGQA, NEXTQA
from reelseek.components.data.importers.benchmarks.qvhighlights import QVHIGHLIGHTS
from reelseek.components.data.importers.benchmarks.videomme import VIDEOMME
from reelseek.components.data.importers.benchmarks.videosiah import VIDEOSIAH

BENCHMARKS = {
    benchmark.name: benchmark
    for benchmark in (
        VIDEOMME,
        LONGVIDEOBENCH,
        HAYSTACK_LVBENCH,
        HAYSTACK_EGO4D,
        MLVU,
        LVBENCH,
        NEXTQA,
        NEXTGQA,
        CGBENCH,
        VIDEO_HOLMES,
        VIDEOSIAH,
        QVHIGHLIGHTS,
    )
}
