"""Find the host on which a workload stalls more than on the rest, and say why.

Pick the workload with --comm or --cgroup. The format html is a heat map of every host over time.
"""
