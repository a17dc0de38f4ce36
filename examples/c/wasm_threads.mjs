// Usage: node wasm_threads.mjs MODULE.wasm
// Runs wasm_threads.c on one thread and on several. docs/c-api.md says how to build the module.
import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";

const start = (module, memory) => new WebAssembly.Instance(module, { env: { memory } }).exports;

if (isMainThread) {
  const module = await WebAssembly.compile(await readFile(process.argv[2]));
  const memory = new WebAssembly.Memory({ initial: 256, maximum: 256, shared: true });
  const wasm = start(module, memory);
  for (let thread = 1; thread < wasm.thread_count(); ++thread) {
    const stack = wasm.top_of_stack(thread);
    const helper = new Worker(new URL(import.meta.url), { workerData: { module, memory, thread, stack } });
    await once(helper, "message");
  }
  const alone = wasm.square(1);
  const isSame = alone !== 0 && wasm.square(wasm.thread_count()) === alone;
  console.log(`${wasm.shared_tasks()} tasks on other threads give ${isSame ? "the same" : "OTHER"} bits`);
  process.exit(isSame && wasm.shared_tasks() > 0 ? 0 : 1);
} else {
  const wasm = start(workerData.module, workerData.memory);
  // Every instance starts with the first one's stack.
  wasm.__stack_pointer.value = workerData.stack;
  parentPort.postMessage("ready");
  wasm.serve(workerData.thread);
}
