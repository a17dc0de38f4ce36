"""Run the WebAssembly build of the conformance suite. Usage: run_wasm.py conformance.wasm"""

import sys

import wasmtime


def print_byte(code: int) -> None:
    print(chr(code), end="", flush=True)


def main(path: str) -> int:
    store = wasmtime.Store()
    module = wasmtime.Module.from_file(store.engine, path)
    # Instantiation fails if the module wants anything else from its host.
    printer = wasmtime.Func(store, wasmtime.FuncType([wasmtime.ValType.i32()], []), print_byte)
    return int(wasmtime.Instance(store, module, [printer]).exports(store)["run"](store))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]) if len(sys.argv) == 2 else __doc__)
