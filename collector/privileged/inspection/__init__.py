"""The keeper's part in user stacks. Raw memory goes from the kernel to the unwinder, never to the collector.

looks      a thread that has the kernel copy stacks, and keeps them in `copies`
processes  their mappings, and their files held open
service    a thread that answers the collector, by way of `unwinder`
"""
