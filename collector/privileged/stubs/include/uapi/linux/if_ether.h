/* BCC includes this kernel header; the probes need nothing from it. */
