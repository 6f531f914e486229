test(
  'docs-reference',
  find_program('reference.sh'),
  env: {'GRADWIRE': gradwire_command.full_path()},
  depends: gradwire_command,
  suite: 'docs',
)
