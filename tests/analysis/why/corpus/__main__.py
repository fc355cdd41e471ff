from tests.analysis.why.corpus.catalog import SCENES
from tests.analysis.why.corpus.command import main

main(SCENES)
