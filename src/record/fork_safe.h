// State inside the job that a forked child must not inherit.
#pragma once

#include <pthread.h>

#include <atomic>

namespace cuprit::record {

// A lazily made State that is never destroyed, since other threads and exit handlers still call CUDA at exit.
// A forked child abandons the parent's, whose locks may be held, and makes its own.
template <class State>
class PerProcess {
 public:
  static State& get() {
    State* state = instance.load(std::memory_order_acquire);
    return state != nullptr ? *state : create();
  }

  static State* if_created() { return instance.load(std::memory_order_acquire); }

 private:
  [[gnu::noinline]] static State& create() {
    static pthread_once_t registered = PTHREAD_ONCE_INIT;
    pthread_once(&registered, [] {
      pthread_atfork(nullptr, nullptr, [] {
        instance = nullptr;
        creating = PTHREAD_MUTEX_INITIALIZER;
      });
    });
    pthread_mutex_lock(&creating);
    if (instance == nullptr) instance = new State();
    pthread_mutex_unlock(&creating);
    return *instance;
  }

  static inline std::atomic<State*> instance{nullptr};
  static inline pthread_mutex_t creating = PTHREAD_MUTEX_INITIALIZER;
};

}  // namespace cuprit::record
