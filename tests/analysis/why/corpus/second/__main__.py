from tests.analysis.why.corpus.command import main
from tests.analysis.why.corpus.second.catalog import SCENES

main(SCENES)
