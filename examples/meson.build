example_programs = {}
foreach name : ['average', 'messages', 'overlap', 'samplers', 'survive']
  example_programs += {name: executable(name, name + '.c', dependencies: gradwire_dep)}
endforeach
example_programs += {
  'embeddings': executable('embeddings', 'embeddings.c', dependencies: [gradwire_dep, math_dep]),
}
