data_sources = files(
  'cifar_source.c',
  'client_map.c',
  'csv/classes.c',
  'csv/columns.c',
  'csv/layout.c',
  'csv/records.c',
  'csv/table.c',
  'csv_source.c',
  'dataset.c',
  'files.c',
  'idx.c',
  'idx_source.c',
  'moments.c',
  'number.c',
  'partition.c',
  'stream.c',
)
trainer_deps += cc.find_library('csv', has_headers: 'csv.h')
