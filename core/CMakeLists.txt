sakia_folder(core USES spdlog::spdlog ${CMAKE_DL_LIBS})
