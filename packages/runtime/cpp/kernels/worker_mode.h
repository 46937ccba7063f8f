#pragma once

#include <signal.h>

#ifdef __SSE__
#include <xmmintrin.h>
#endif

namespace fulgur {

// While it lives, this thread flushes denormal numbers to zero, as TensorFlow's do, and takes no signals, which
// oneDNN's products cannot bear.
class WorkerMode {
 public:
  WorkerMode() {
#ifdef __SSE__
    constexpr unsigned kDenormalsAreZero = 0x40;
    _mm_setcsr(previousControl_ | _MM_FLUSH_ZERO_ON | kDenormalsAreZero);
#endif
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &previousSignals_);
  }

  ~WorkerMode() {
    pthread_sigmask(SIG_SETMASK, &previousSignals_, nullptr);
#ifdef __SSE__
    _mm_setcsr(previousControl_);
#endif
  }

 private:
#ifdef __SSE__
  const unsigned previousControl_ = _mm_getcsr();
#endif
  sigset_t previousSignals_;
};

}  // namespace fulgur
