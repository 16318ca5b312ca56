// A product whose left operand is all gates: 1 where a ReLU unit fired, and 0 where it did not.
//
// Each row of the result just adds up the rows of the right operand that its gates let through.
// A group of four such terms has 16 sums. They are made once, in a table, and then one addition
// does the work of four multiply-adds. This is the method of the Four Russians.

// The table must stay in the first-level cache. With AVX2 it takes 16 KB.
constexpr int table_vectors = 4;
constexpr Index table_width = table_vectors * lanes, table_groups = 8;
constexpr Index table_size = table_groups * 16 * table_width;

// Where a sum lies in the table, in bytes.
using Entry = std::make_unsigned_t<Integer>;

// Each lane has one of the `groups`, whose gates are open where units[0] to units[3] are positive.
ALWAYS_INLINE inline void store_entries(Entry* to, Integers groups, Matrix units) {
    constexpr Integer bytes = table_width * sizeof(Real);
    Integers entries = (groups & Integer(table_groups - 1)) * (16 * bytes);
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) entries |= (load(units[i]) > 0) & (bytes << i);
    std::memcpy(to, &entries, sizeof entries);
}

// The left operand, as an entry for each row and group.
struct Gates {
    const Entry* entries;
    Index rows, groups, row_step, group_step;
};

// A group's terms lie `Apart` rows apart, and each is multiplied by its row's scale. The sum of no
// terms is never written, and stays zero.
template <int Vectors, Index Apart>
__attribute__((noinline)) void tabulate(Span groups, Matrix scales, Matrix terms, Real* table) {
    for (Index group = groups.first; group < groups.end; ++group, table += 16 * table_width) {
        const Index first = 4 * (group & -Apart) + (group & (Apart - 1));
        Vec factors[4], sums[16];
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) factors[i] = splat(*scales[first + i * Apart]);
#pragma GCC unroll 4
        for (Index j = 0; j < Vectors * lanes; j += lanes) {
#pragma GCC unroll 16
            for (unsigned set = 1; set < 16; ++set) {
                const unsigned last = std::bit_width(set) - 1, rest = set - (1 << last);
                sums[set] = rest ? sums[rest] + sums[1 << last]
                                 : load(terms[first + last * Apart] + j) * factors[last];
                store(table + set * table_width + j, sums[set]);
            }
        }
    }
}

// Adds some groups' entries to the `sums`, two rows at a time. After the last group, each row is
// multiplied by its scale.
template <int Vectors>
__attribute__((noinline)) void look_up(Span groups, Matrix scales, const Gates gates,
                                       const Real* table, Real* sums) {
    for (Index row = 0; row < gates.rows; row += 2, sums += 2 * table_width) {
        Vec tile[2 * Vectors] = {};
        const auto each = [&](auto work) ALWAYS_INLINE {
#pragma GCC unroll 8
            for (int i = 0; i < 2 * Vectors; ++i) work(tile[i], i / Vectors, i % Vectors * lanes);
        };
        if (groups.first > 0)
            each([=](Vec& sum, int i, Index j)
                     ALWAYS_INLINE { sum = load(sums + i * table_width + j); });
        const Entry* entries =
            gates.entries + row * gates.row_step + groups.first * gates.group_step;
        for (Index left = groups.count(); left > 0; --left, entries += gates.group_step)
            each([=](Vec& sum, int i, Index j) ALWAYS_INLINE {
                const char* at = reinterpret_cast<const char*>(table) + entries[i * gates.row_step];
                sum += load(reinterpret_cast<const Real*>(at) + j);
            });
        if (groups.end == gates.groups)
            each([=](Vec& sum, int i, Index) ALWAYS_INLINE { sum *= *scales[row + i]; });
        each([=](Vec& sum, int i, Index j)
                 ALWAYS_INLINE { store(sums + i * table_width + j, sum); });
    }
}

// sums = diag(outer) gates diag(inner) terms, for up to `table_width` columns. The operands must
// have room for whole groups and for an even number of rows.
template <Index Apart>
inline void multiply_gates(Matrix outer, Gates gates, Matrix inner, Matrix terms, Index width,
                           Real* table, Real* sums) {
    with_vectors<table_vectors>(width, [&]<int Vectors>() ALWAYS_INLINE {
        for (Index first = 0; first < gates.groups; first += table_groups) {
            const Span groups{first, std::min(first + table_groups, gates.groups)};
            tabulate<Vectors, Apart>(groups, inner, terms, table);
            look_up<Vectors>(groups, outer, gates, table, sums);
        }
    });
}
