test(
  'examples',
  find_program('examples.sh'),
  args: [gradwire_command, example_programs['messages'], example_programs['average'], example_programs['overlap']],
  suite: 'examples',
  timeout: 120,
)

test(
  'examples-survive',
  find_program('survive.sh'),
  env: {'GRADWIRE': gradwire_command.full_path(), 'SURVIVE': example_programs['survive'].full_path()},
  depends: [gradwire_command, example_programs['survive']],
  suite: 'examples',
  timeout: 120,
)

test(
  'examples-samplers',
  find_program('samplers.sh'),
  args: [gradwire_command, example_programs['samplers']],
  suite: 'examples',
  timeout: 120,
)

test(
  'examples-embeddings',
  find_program('embeddings.sh'),
  env: {'GRADWIRE': gradwire_command.full_path(), 'EMBEDDINGS': example_programs['embeddings'].full_path()},
  depends: [gradwire_command, example_programs['embeddings']],
  suite: 'examples',
  timeout: 120,
)
