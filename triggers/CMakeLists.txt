sakia_folder(triggers USES sakia_core)
# Plug-ins call what is marked SAKIA_API, also in a program that links this library statically.
target_link_options(sakia_triggers INTERFACE "LINKER:--export-dynamic")
