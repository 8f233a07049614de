"""`--ray`: recording and replay as Ray tasks. Ray is imported only once a cluster is asked for."""
