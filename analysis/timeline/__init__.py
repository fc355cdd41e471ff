"""Draw what every thread and CPU did over time, or list the switches.

It needs detail: a recording, an imported trace or a capture. With no file it prints one line for each
switch. In a drawing, --top N keeps each host's N longest-stalled threads.
To look at this host now: sudo stallscope timeline --live 3s -o now.html
"""
