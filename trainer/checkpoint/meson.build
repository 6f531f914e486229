checkpoint_sources = files('checkpoint.c', 'folder.c', 'format.c', 'resume.c', 'state.c')
