// The tensor kernel's instructions, as the PTX manual describes them.

static void start_copy(uint4 *to_shared, const uint4 *from) { threads[threadIdx.x].open_group.push_back({to_shared, from}); }

static void end_copy_group()
{
    Thread &thread = threads[threadIdx.x];
    thread.groups.push_back(std::move(thread.open_group));
    thread.open_group.clear();
}

// A copy lands as late as it may, so a missing wait gives wrong answers.
template <int left> static void await_copies_but()
{
    for (auto &groups = threads[threadIdx.x].groups; groups.size() > left; groups.pop_front())
        for (Copy copy : groups.front())
            memcpy(copy.to, copy.from, 16);
}

static void load_fragments(unsigned (&four)[4], const uint4 *row)
{
    static const unsigned *rows[256];
    const unsigned lane = threadIdx.x % 32, first = threadIdx.x - lane;
    rows[threadIdx.x] = (const unsigned *)row;
    __syncwarp();
    for (int matrix = 0; matrix < 4; matrix++)
        four[matrix] = rows[first + matrix * 8 + lane / 4][lane % 4];
    __syncwarp();
}

// For normal numbers and zero, which are all that the burn-in uses.
static float half_of(unsigned pair, int which)
{
    const unsigned half = pair >> 16 * which & 0xffff;
    return half & 0x7fff ? __int_as_float((half & 0x8000) << 16 | ((half & 0x7fff) + (112 << 10)) << 13) : 0;
}

static void multiply_add(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1)
{
    static float left[8][16][16], right[8][16][8];
    const unsigned warp = threadIdx.x / 32, group = threadIdx.x % 32 / 4, pair = threadIdx.x % 4 * 2;
    for (int element = 0; element < 8; element++)
        left[warp][group + element / 2 % 2 * 8][pair + element % 2 + element / 4 * 8] = half_of(a[element / 2], element % 2);
    for (int element = 0; element < 4; element++)
        right[warp][pair + element % 2 + element / 2 * 8][group] = half_of(element < 2 ? b0 : b1, element % 2);
    __syncwarp();
    for (int element = 0; element < 4; element++)
        for (int depth = 0; depth < 16; depth++)
            sums[element] += left[warp][group + element / 2 * 8][depth] * right[warp][depth][pair + element % 2];
    __syncwarp();
}
