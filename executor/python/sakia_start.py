"""What an app's interpreter runs first. Any Python can parse it, and say that it is too old.

The arguments are the manifest's "file:line: ", and then `locate`, or `describe` with its files, or
the address of an embedding program's functions. executor/python.cpp is the other side.
"""

import os
import sys

NODE_SOCKET = 3
REFUSED = 2  # A kind of packet.


def refuse(reason):  # type: (str) -> None
    import struct

    advice = '; set "python" to CPython 3.11 or newer, or to a virtual environment'
    text = sys.argv[1] + "the Python interpreter " + sys.executable + " " + reason + advice
    if sys.argv[2] == "describe":
        sys.exit(text)
    encoded = text if isinstance(text, bytes) else text.encode("utf-8", "replace")
    os.write(NODE_SOCKET, struct.pack("=II", REFUSED, 0) + encoded)
    sys.exit(0)


def locate():  # type: () -> None
    """Prints the program and its shared library, between NUL bytes."""
    import sysconfig

    folder, version = sysconfig.get_config_vars("LIBDIR", "LDVERSION")
    library = folder + "/libpython" + version + ".so.1.0"
    os.write(1, os.fsencode("\0".join(["", sys.executable, library, ""])))


def main():  # type: () -> None
    version = sys.version_info[:2]
    if version < (3, 11):
        refuse("is too old, at version " + ".".join(map(str, version)))
    if "t" in sys.abiflags:
        refuse("is a free-threaded build, and Sakia needs one with the global interpreter lock")
    if sys.argv[2] == "locate":
        locate()
        return

    # Ahead of any other `sakia`, since the package and the module are of one release.
    outer = sys.path[0 if sys.flags.safe_path else 1 :]
    sys.path[:] = [__file__.rpartition("/")[0]]
    sys.path += outer
    try:
        import sakia_host

        if sys.argv[2] == "describe":
            import sakia_describe
    except ImportError as error:
        refuse("cannot load Sakia (" + str(error) + ")")
    sys.path.append(sys.path.pop(0))  # Interpreters that multiprocessing starts need it too.
    if sys.argv[2] == "describe":
        sakia_describe.describe(sys.argv[3], sys.argv[4:])
    else:
        sakia_host.serve(int(sys.argv[2]))


if __name__ == "__main__":
    main()
