#include "tensorwise/nested/fork.h"

#include <pthread.h>

namespace tensorwise {
namespace {

// Readers go before a waiting fork, so one that waits for another cannot deadlock with it.
constexpr pthread_rwlock_t kOpenGate = PTHREAD_RWLOCK_INITIALIZER;
pthread_rwlock_t gate = kOpenGate;

// Unlocking is all that ThreadSanitizer sees. It is not enough for glibc, which knows the writer by
// an id that the child has lost, and counts waiters that are gone.
void OpenInChild() {
  pthread_rwlock_unlock(&gate);
  gate = kOpenGate;
}

[[maybe_unused]] const int kWatchingForks = pthread_atfork(
    [] { pthread_rwlock_wrlock(&gate); }, [] { pthread_rwlock_unlock(&gate); }, OpenInChild);

}  // namespace

void NoFork::Enter() { pthread_rwlock_rdlock(&gate); }

void NoFork::Leave() { pthread_rwlock_unlock(&gate); }

}  // namespace tensorwise
