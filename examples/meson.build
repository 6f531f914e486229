example_programs = {}
foreach name : ['average', 'messages', 'overlap', 'samplers', 'survive']
  example_programs += {name: executable(name, name + '.c', dependencies: gradwire_dep)}
endforeach
