// Frees a DLL whose workers are spinning, and then exits in the midst of its calls. The status is 0
// only if the DLL's exit handler runs and completes a call of its own.
#include <windows.h>

#include <thread>

int main() {
  const HMODULE library = LoadLibraryW(L"exit_library.dll");
  void* const address = reinterpret_cast<void*>(GetProcAddress(library, "run_tasks"));
  const auto run_tasks = reinterpret_cast<int (*)()>(address);
  if (!run_tasks || run_tasks() != 64) TerminateProcess(GetCurrentProcess(), 2);
  SetEnvironmentVariableW(L"IS_FREEING", L"1");
  FreeLibrary(library);
  SetEnvironmentVariableW(L"IS_FREEING", nullptr);
  std::thread([=] {
    while (run_tasks() == 64) continue;
  }).detach();
  Sleep(20);
  return 3;
}
