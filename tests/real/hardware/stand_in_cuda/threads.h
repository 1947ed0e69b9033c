// CUDA's threads on one CPU thread. Each runs on a stack of its own until it must wait for the others.
#include <setjmp.h>
#include <ucontext.h>

#include <deque>
#include <functional>
#include <vector>

static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

struct Copy { void *to; const void *from; };

struct Thread {
    jmp_buf place;
    bool has_begun, has_ended;
    std::vector<Copy> open_group;
    std::deque<std::vector<Copy>> groups;
    char stack[1 << 16];
};

struct Barrier { unsigned arrived, turn; };

static Thread threads[256];
static Barrier block_barrier, warp_barriers[8];
static jmp_buf scheduler;
static std::function<void()> kernel_body;

static void wait_at(Barrier &barrier, unsigned members)
{
    const unsigned turn = barrier.turn;
    if (++barrier.arrived == members)
        barrier = {0, turn + 1};
    while (barrier.turn == turn)
        if (!_setjmp(threads[threadIdx.x].place))
            _longjmp(scheduler, 1);
}

static void __syncthreads() { wait_at(block_barrier, blockDim.x); }
static void __syncwarp() { wait_at(warp_barriers[threadIdx.x / 32], 32); }

static void resume(Thread &thread)
{
    static ucontext_t start;
    if (_setjmp(scheduler))
        return;
    if (thread.has_begun)
        _longjmp(thread.place, 1);
    thread.has_begun = true;
    getcontext(&start);
    start.uc_stack = {thread.stack, 0, sizeof thread.stack};
    makecontext(&start, [] { kernel_body(); threads[threadIdx.x].has_ended = true; _longjmp(scheduler, 1); }, 0);
    setcontext(&start);
}

// Each warp runs as far ahead as it can before the next has a turn, so a missing __syncthreads gives wrong answers.
static void run_block()
{
    for (Thread &thread : threads)
        thread.has_begun = thread.has_ended = false, thread.groups.clear();
    for (unsigned left = blockDim.x; left;)
        for (unsigned warp = 0; warp < blockDim.x / 32; warp++) {
            unsigned turn;
            do {
                turn = warp_barriers[warp].turn;
                for (threadIdx.x = warp * 32; threadIdx.x < warp * 32 + 32; threadIdx.x++)
                    if (!threads[threadIdx.x].has_ended) {
                        resume(threads[threadIdx.x]);
                        left -= threads[threadIdx.x].has_ended;
                    }
            } while (turn != warp_barriers[warp].turn);
        }
}

static void run_grid(unsigned blocks, unsigned block_size, bool has_barriers, std::function<void()> body)
{
    gridDim.x = blocks, blockDim.x = block_size, kernel_body = body;
    for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++)
        if (has_barriers)
            run_block();
        else
            for (threadIdx.x = 0; threadIdx.x < block_size; threadIdx.x++)
                body();
}
