add_subdirectory(scalar)

tensorwise_part(tensorwise_ops
  arrange.cc array.cc bits.cc builtins.cc contraction.cc contraction_order.cc cotangent.cc
  deep_stack.cc einsum.cc einsum_string.cc elaborate.cc empty_members.cc filter.cc gradient.cc
  graph.cc graph_builder.cc graph_builder_extents.cc graph_builder_members.cc images.cc layout.cc
  lexer.cc object.cc op_table.cc operators.cc parser.cc program.cc reverse_move.cc scatter.cc
  scope.cc sequences.cc source.cc stream.cc subscript.cc)

if(TENSORWISE_BUILD_TESTS)
  tensorwise_part(tensorwise_interpreter interpreter.cc)
endif()
