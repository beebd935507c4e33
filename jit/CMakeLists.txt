tensorwise_part(tensorwise_jit
  plan/analyse.cc plan/batch_products.cc plan/cuts.cc plan/extents.cc plan/grouping.cc plan/length_formula.cc
  plan/lower.cc plan/lower_products.cc plan/lower_reductions.cc
  plan/nest.cc plan/passes.cc plan/plan.cc plan/printer.cc plan/products.cc plan/scope.cc plan/term.cc
  plan/tiling.cc
  loop/builder.cc loop/builder_memory.cc loop/cursor.cc loop/fold.cc loop/loop.cc loop/nest_emitter.cc
  schedules/bit_tiles.cc schedules/cohorts.cc schedules/kernels.cc schedules/pieces.cc schedules/prefetcher.cc schedules/schedule.cc
  schedules/row_blocks.cc schedules/tiles.cc schedules/tiny.cc schedules/vector_nest.cc
  arguments.cc call.cc describe.cc disk_cache.cc function.cc function_state.cc keep.cc
  kernel_cache.cc lengths.cc profiler.cc run.cc specialisation.cc stream.cc)
tensorwise_compile_together(arguments.cc call.cc function.cc lengths.cc run.cc)
target_link_libraries(tensorwise_jit PRIVATE ZLIB::ZLIB)

add_subdirectory(cpu)
