"""A rule for import-linter that its own contracts cannot state."""

from importlinter import Contract, ContractCheck, output


class OnlyResults(Contract):
    """Of analysis, a renderer imports only `result`, a module or a package."""

    def check(self, graph, verbose, **_):
        found = graph.find_matching_direct_imports("stallscope.render.** -> stallscope.analysis.**")
        others = [each for each in found if each["imported"].split(".")[3:4] != ["result"]]
        return ContractCheck(kept=bool(found) and not others, metadata={"imports": others})

    def render_broken_contract(self, check):
        for each in check.metadata["imports"]:
            output.print_error(f"{each['importer']} -> {each['imported']}")
