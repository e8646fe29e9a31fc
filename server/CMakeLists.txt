shoal_room(server USES net ops LIBRARIES absl::flat_hash_map)
# Its sums need the vectoriser.
set_source_files_properties(row_sums.cc PROPERTIES COMPILE_OPTIONS -O3)
