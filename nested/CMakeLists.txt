tensorwise_part(tensorwise_nested
  buffer.cc copy.cc device.cc dtype.cc element.cc format.cc nested_tensor.cc ragged_axis.cc shape.cc
  fork.cc strided.cc tensor.cc
  io/arrow_column.cc io/arrow_export.cc io/arrow_import.cc io/arrow_schema.cc
  io/dlpack_layout.cc
  io/json_column.cc io/json_reader.cc io/json_writer.cc io/number_text.cc io/text_file.cc
  io/archive.cc io/convert.cc io/files.cc io/input_file.cc io/npy.cc io/npz.cc io/output_file.cc
  io/safetensors.cc)
target_include_directories(tensorwise_nested SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR} ${ZIP_INCLUDE_DIR})
target_link_libraries(tensorwise_nested PRIVATE absl::cord ${ZIP_LIBRARY})
