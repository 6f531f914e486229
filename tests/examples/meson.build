test(
  'examples',
  find_program('examples.sh'),
  args: [gradwire_command, example_programs['messages'], example_programs['average'], example_programs['overlap']],
  suite: 'examples',
  timeout: 120,
)
