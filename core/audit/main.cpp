// The program behind `teems audit`, linked against the very objects that the package runs.
// Usage: driver SIMD PROVIDER JOB ARGUMENT... [JOB ARGUMENT...]...
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "audit/jobs.hpp"
#include "audit/releases.hpp"
#include "audit/simulated.hpp"
#include "audit/stepper.hpp"
#include "audit/tracker.hpp"
#include "enclave/wire.hpp"
#include "platform/cpu.hpp"
#include "platform/engine_loader.hpp"
#include "swarm/traffic.hpp"

namespace teems::audit {
namespace {

class Words {
 public:
  explicit Words(char** first) : next_(first) {}

  [[nodiscard]] bool empty() const { return *next_ == nullptr; }
  const char* text() {
    require(!empty(), "an argument is missing");
    return *next_++;
  }
  uint32_t number() { return static_cast<uint32_t>(std::strtoul(text(), nullptr, 10)); }

  template <size_t kCount>
  std::array<uint32_t, kCount> numbers() {
    std::array<uint32_t, kCount> values{};
    for (uint32_t& value : values) value = number();
    return values;
  }
  // How many words, then those.
  Params params() {
    std::array<uint32_t, sizeof(Params) / 4> words{};
    const size_t count = number();
    require(count <= words.size(), "there are too many parameters");
    for (uint32_t& word : std::span(words).first(count)) word = number();
    return load<Params>(bytes_of(words).data());
  }

 private:
  char** next_;
};

// What the swarm's clients would write with the seed 0, for the wire check to look for.
void write_bodies(const Params& params, uint64_t epochs) {
  const swarm::Traffic traffic(params, "uniform", 0);
  Buffer body(params.msg_size - sizeof(MessageHeader));
  for (uint64_t epoch = 1; epoch <= epochs; epoch++) {
    for (uint32_t client = 0; client < params.clients; client++) {
      for (uint32_t slot = 0; slot < params.token_out + params.id_out; slot++) {
        static_cast<void>(traffic.write_body(epoch, {client, slot}, body));
        std::fwrite(body.data(), 1, body.size(), stdout);
      }
    }
  }
}

// The sanitizer's build has it linked in already.
void load_engine(uint32_t number, const char* library) {
  if (find_engine(number) != nullptr) return;
  Dl_info engine{};
  Dl_info driver{};
  dladdr(reinterpret_cast<void*>(platform::load_engine(library).schedule), &engine);
  dladdr(reinterpret_cast<void*>(&load_engine), &driver);
  tell("library_start", reinterpret_cast<uintptr_t>(engine.dli_fbase) -
                            reinterpret_cast<uintptr_t>(driver.dli_fbase));
}

uint32_t number_of(const Engine& engine) {
  require(register_engine(engine), "the registry is full");
  return engines().back().number;
}

void run_job(Paths paths, std::string_view job, Words& words) {
  if (job == "epochs") {
    const Params params = words.params();
    const char* pattern = words.text();
    run_epochs(paths, params, pattern, words.number(), [] {});
  } else if (job == "releases" || job == "planted-releases") {
    Params params = words.params();
    if (job != "releases") params.engine = number_of(leaky_engine());
    const char* pattern = words.text();
    keep_releases();
    run_epochs(paths, params, pattern, words.number(), tell_releases);
  } else if (job == "fleet-sort") {
    Params params = words.params();
    params.engine = number_of(fleet_sort_engine());
    run_epochs(paths, params, "uniform", 1, [] {});
  } else if (job == "engine") {
    const uint32_t number = words.number();
    load_engine(number, words.text());
  } else if (job == "simulated") {
    const char* runtime = words.text();
    const char* image = words.text();
    const auto [mark_secret_at, mark_public_at] = words.numbers<2>();
    choose_simulated(runtime, image, mark_secret_at, mark_public_at);
  } else if (job == "routines") {
    const auto [count, width, threads] = words.numbers<3>();
    run_routines(paths, count, width, threads);
  } else if (job == "row-sorter") {
    const auto [count, width] = words.numbers<2>();
    run_row_sorter(paths, count, width);
  } else if (job == "sessions") {
    run_sessions(paths, words.number());
  } else if (job == "evictions") {
    run_evictions(paths);
  } else if (job == "waksman") {
    const auto [count, width, threads] = words.numbers<3>();
    run_waksman(paths, count, width, threads);
  } else if (job == "tables") {
    run_tables(paths, words.number());
  } else if (job == "wide-solver") {
    run_wide_solver(paths, words.number());
  } else if (job == "orders") {
    const char* routine = words.text();
    const auto [count, distinct, trials] = words.numbers<3>();
    write_orders(paths, routine, count, distinct, trials);
  } else if (job == "bodies") {
    const Params params = words.params();
    write_bodies(params, words.number());
  } else {
    require(job == "leak", "no job has that name");
    run_leak(paths, words.text());
  }
}

// `record FILE JOB... end` runs jobs in a copy of this process, so that all have the same
// addresses.
void record(Paths paths, Words& words) {
  const char* path = words.text();
  keep_releases();
  std::fflush(stdout);  // Or the copy would tell it all again.
  const pid_t child = fork();
  require(child >= 0, "cannot start a process");
  if (child == 0) {
    record_steps_to(path);
    for (std::string_view job = words.text(); job != "end"; job = words.text()) {
      run_job(paths, job, words);
    }
    _exit(std::fflush(nullptr) == 0 ? 0 : 1);
  }
  int status = 0;
  require(waitpid(child, &status, 0) == child && status == 0, "a recorded job failed");
  while (std::string_view(words.text()) != "end") {
  }
}

void run(Words words) {
  const std::string_view simd = words.text();
  const std::string_view provider = words.text();
  Paths paths{oblivious::Simd::portable, kStandInProvider};
  for (const auto each : platform::available_simd()) {
    if (simd == platform::name_of(each)) paths.simd = each;
  }
  require(simd == platform::name_of(paths.simd), "this CPU cannot run that instruction set");
  for (const auto each : {crypto::Provider::openssl, crypto::Provider::ipsec_mb}) {
    if (provider == platform::name_of(each)) paths.provider = static_cast<uint32_t>(each);
  }
  require(paths.provider != kStandInProvider || provider == "stand-in", "no such provider");
  while (!words.empty()) {
    const std::string_view job = words.text();
    job == "record" ? record(paths, words) : run_job(paths, job, words);
  }
}

}  // namespace
}  // namespace teems::audit

int main(int /*count*/, char** arguments) {
  int status = 0;
  try {
    teems::audit::run(teems::audit::Words(arguments + 1));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "driver: %s\n", error.what());
    status = 1;
  }
  teems::audit::stop_tracking();
  return std::fflush(stdout) == 0 ? status : 1;  // A sanitizer that has reported would not flush.
}
