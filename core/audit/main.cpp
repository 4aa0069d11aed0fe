// The program behind `teems audit`, linked against the very objects that the package runs.
// Usage: driver SIMD PROVIDER JOB ARGUMENT... [JOB ARGUMENT...]...
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>

#include "audit/jobs.hpp"
#include "audit/stepper.hpp"
#include "enclave/wire.hpp"
#include "platform/cpu.hpp"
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
  Params params() { return load<Params>(bytes_of(numbers<sizeof(Params) / 4>()).data()); }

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

void run_job(Paths paths, std::string_view job, Words& words) {
  if (job == "epochs") {
    const Params params = words.params();
    const char* pattern = words.text();
    run_epochs(paths, params, pattern, words.number());
  } else if (job == "routines") {
    const auto [count, width, threads] = words.numbers<3>();
    run_routines(paths, count, width, threads);
  } else if (job == "waksman") {
    const auto [count, threads] = words.numbers<2>();
    run_waksman(paths, count, threads);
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

// `record FILE JOB...` runs one job in a copy of this process, so that all have the same addresses.
// The job ends at the word `end`.
void record(Paths paths, Words& words) {
  const char* path = words.text();
  const pid_t child = fork();
  require(child >= 0, "cannot start a process");
  if (child == 0) {
    record_steps_to(path);
    run_job(paths, words.text(), words);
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
  try {
    teems::audit::run(teems::audit::Words(arguments + 1));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "driver: %s\n", error.what());
    return 1;
  }
  return 0;
}
