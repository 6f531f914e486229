output_sources = files('chart.c', 'output.c', 'report.c', 'safetensors.c')
