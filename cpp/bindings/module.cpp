// The extension module, deltaprop.engines._core. Only engines/native.py imports it.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "bindings/arguments.h"
#include "bindings/gil.h"
#include "interface.h"
#include "kernels.h"
#include "threads/loan.h"
#include "threads/system.h"
#include "threads/tuner.h"
#include "train/plan.h"
#include "train/shuffle.h"

// By this, threadpoolctl tells the module from others of the same name.
extern "C" NB_EXPORT const int deltaprop_engine = 1;

#define DECLARE(target)                                                                            \
    namespace target##_32 {                                                                        \
        extern const Kernels kernels;                                                              \
    }                                                                                              \
    namespace target##_64 {                                                                        \
        extern const Kernels kernels;                                                              \
    }
#define BUILDS(target) &target##_32::kernels, &target##_64::kernels

namespace deltaprop {

DECLARE(baseline)
DECLARE(avx2)
DECLARE(avx512)
DECLARE(wide)

namespace {

struct Target {
    std::string name;
    const Kernels *float32, *float64;
    bool bfloat16 = false; // Layers may train in it.
    bool amx = false;      // Wide float32 layers may train on it.
};

// The builds that this processor can run, fastest first.
std::vector<Target> targets() {
    std::vector<Target> found;
#if defined(HAS_avx2)
    const Processor& has = processor();
    if (has.avx512 && avx512_32::kernels.hardware().amx)
        found.push_back({"amx", BUILDS(avx512), has.avx512_bf16, true});
    if (has.avx512_bf16) found.push_back({"avx512-bf16", BUILDS(avx512), true});
    if (has.avx512) found.push_back({"avx512", BUILDS(avx512)});
    if (has.avx2) found.push_back({"avx2", BUILDS(avx2)});
#endif
    found.push_back({"baseline", BUILDS(baseline)});
#if defined(HAS_wide)
    found.push_back({"wide", BUILDS(wide)});
    found.push_back({"wide-bf16", BUILDS(wide), true});
    if (wide_32::kernels.hardware().amx) found.push_back({"wide-amx", BUILDS(wide), true, true});
#endif
    return found;
}

int checked_threads(int threads) {
    require(threads >= 1 && threads <= 1024, "the number of threads is out of range");
    return threads;
}

// An architecture, bound to one build of the kernels.
struct Model {
    Model(const std::string& target, bool is_single, const std::vector<Index>& sizes,
          const std::vector<std::pair<Function, double>>& activations, Loss loss,
          double loss_parameter, double probability_floor,
          const std::optional<Embedding>& embedding, const std::vector<Index>& bfloat16_layers)
        : architecture{sizes,          {}, loss, loss_parameter, probability_floor, embedding,
                       bfloat16_layers},
          single(is_single) {
        for (const auto& [function, leak] : activations)
            architecture.activations.push_back({function, leak});
        require(sizes.size() >= 2 && sizes.size() == activations.size() + 1, "wrong layer count");
        for (const Index size : sizes) require(size > 0 && size < (1 << 28), "wrong layer size");
        for (const Index layer : bfloat16_layers)
            require(layer >= 0 && layer + 1 < architecture.depth(),
                    "only a hidden layer can run in bfloat16");
        if (embedding) {
            require(embedding->direct >= 0 && embedding->outputs() == sizes[0],
                    "wrong embedding size");
            for (const Index knots : embedding->curves)
                require(knots > 1 && knots < (1 << 24), "wrong knot count");
            for (const Index levels : embedding->categories)
                require(levels > 0 && levels < (1 << 24), "wrong level count");
        }
        for (const Target& candidate : targets()) {
            if (candidate.name != target) continue;
            kernels = single ? candidate.float32 : candidate.float64;
            amx = candidate.amx;
            require(bfloat16_layers.empty() || (single && candidate.bfloat16),
                    "bfloat16 needs float32 arrays and an instruction set that has it");
        }
        require(kernels, "this processor lacks that instruction set");
    }

    bool predict(nb::handle parameters, nb::handle x, nb::handle out, int from_sleep,
                 int if_awake) const {
        Arguments arguments(architecture, single);
        const Arrays arrays = arguments.parameters(parameters, false);
        const Inputs inputs = arguments.inputs(x);
        const Array result = arguments.matrix(out, inputs.rows, architecture.sizes.back(), true);
        const WantedThreads wanted{checked_threads(from_sleep), checked_threads(if_awake)};
        require(from_sleep <= if_awake, "the number of threads is out of range");
        bool finite = false;
        without_gil({}, [&](const Poll&) {
            PoolLoan loan(wanted);
            finite =
                kernels->predict(architecture, arrays, inputs, result, loan.pool(), loan.threads());
        });
        return finite;
    }

    Hardware hardware(int threads) const {
        Hardware found = kernels->hardware();
        found.amx = found.amx && amx;
        found.threads = checked_threads(threads);
        return found;
    }

    Plan plan(Index batch, int threads, bool sparse, double zeros, bool dropout) const {
        return choose_plan(architecture, {batch, true, sparse, zeros, false, dropout},
                           hardware(threads));
    }

    Architecture architecture;
    bool single, amx = false;
    const Kernels* kernels = nullptr;
};

class BoundTrainer {
public:
    BoundTrainer(const Model& model, int threads, bool tuned, std::optional<Sharing> forced)
        : model_(model), trainer_(model.kernels->trainer(model.architecture,
                                                         model.hardware(threads), tuned, forced)) {}

    // If it succeeds, it appends `out` to `done`, before Python can raise anything.
    void run(nb::handle parameters, nb::list moments, nb::tuple data, nb::handle order, Index batch,
             Rule rule, double beta1, double beta2, double epsilon, double l2, nb::tuple per_step,
             std::vector<double> rate_factors, std::vector<double> decay_factors,
             std::uint32_t seed, Index first_place, nb::handle out, nb::handle poll,
             nb::list done) {
        Arguments arguments(model_.architecture, model_.single);
        const Arrays arrays = arguments.parameters(parameters, true);
        std::vector<Arrays> moment_arrays;
        for (nb::handle moment : moments)
            moment_arrays.push_back(arguments.parameters(moment, true));
        const Samples samples = read(arguments, data);
        const Order sequence = arguments.order(order, samples.inputs.rows);
        require(batch > 0 && batch < (Index(1) << 40), "wrong batch size");
        require(moments.size() == (rule == Rule::adam    ? 2
                                   : rule == Rule::plain ? 0
                                                         : 1),
                "wrong number of moments");
        require(rate_factors.size() == arrays.size() && decay_factors.size() == arrays.size(),
                "wrong number of factors");
        require(per_step.size() == 4, "wrong number of controls");
        const Index steps = sequence.epochs * ((sequence.rows + batch - 1) / batch);
        const Losses losses = arguments.losses(out, steps);
        const auto control = [&](int i) { return arguments.per_step(per_step[i], steps); };
        const Controls controls{rule,          beta1,      beta2,      epsilon,    l2,
                                control(0),    control(1), control(2), control(3), rate_factors,
                                decay_factors, seed,       first_place};
        bool finite = false;
        released(poll, [&](const Poll& check) {
            finite = trainer_->run(arrays, moment_arrays, samples, sequence, batch, controls,
                                   losses, check);
        });
        if (finite) done.append(out);
    }

    void gradient(nb::handle parameters, nb::handle gradients, nb::tuple data, double l2,
                  nb::handle out, nb::handle poll) {
        Arguments arguments(model_.architecture, model_.single);
        const Arrays arrays = arguments.parameters(parameters, false);
        const Arrays results = arguments.parameters(gradients, true);
        const Samples samples = read(arguments, data);
        const Losses losses = arguments.losses(out, 1);
        released(poll, [&](const Poll& check) {
            trainer_->gradient(arrays, results, samples, l2, losses, check);
        });
    }

    void newton_step(nb::handle gradient, nb::handle out, nb::list history, double scale) {
        Arguments arguments(model_.architecture, model_.single);
        const Array row = arguments.vector(gradient, Arguments::any);
        const Array result = arguments.vector(out, row.columns, true);
        std::vector<Secant> secants;
        for (nb::handle secant : history)
            secants.push_back({arguments.vector(secant[0], row.columns).data,
                               arguments.vector(secant[1], row.columns).data,
                               nb::cast<double>(secant[2])});
        released({}, [&](const Poll&) { trainer_->newton_step(row, result, secants, scale); });
    }

    Plan plan() const { return trainer_->plan(); }

private:
    static Samples read(Arguments& arguments, const nb::tuple& data) {
        require(data.size() == 4, "expected inputs, targets, labels and weights");
        return arguments.samples(data[0], data[1], data[2], data[3]);
    }

    template <class Work> void released(nb::handle poll, Work work) {
        require(!std::exchange(busy_, true), "this trainer is already running");
        const std::unique_ptr<bool, void (*)(bool*)> idle(&busy_,
                                                          [](bool* busy) { *busy = false; });
        without_gil(poll, work);
    }

    const Model model_;
    std::unique_ptr<Trainer> trainer_;
    bool busy_ = false;
};

void checked_shuffle(nb::ndarray<std::int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu> order,
                     nb::capsule capsule) {
    require(order.size() <= std::size_t(1) << 32, "too many rows");
    const void* bits = PyCapsule_GetPointer(capsule.ptr(), "BitGenerator");
    if (!bits) throw nb::python_error();
    without_gil({}, [&](const Poll&) {
        shuffle(order.data(), Index(order.size()), *static_cast<const BitGenerator*>(bits));
    });
}

} // namespace
} // namespace deltaprop

NB_MODULE(_core, module) {
    using namespace deltaprop;
    using namespace nb::literals;
    nb::set_leak_warnings(false); // Models are cached for the life of the interpreter.
    nb::exception<ArgumentError>(module, "ArgumentError", PyExc_ValueError);
    nb::enum_<Function>(module, "Function")
        .value("linear", Function::linear)
        .value("relu", Function::relu)
        .value("leaky_relu", Function::leaky_relu)
        .value("sigmoid", Function::sigmoid)
        .value("tanh", Function::tanh)
        .value("gelu", Function::gelu)
        .value("silu", Function::silu)
        .value("exp", Function::exp)
        .value("softmax", Function::softmax);
    nb::enum_<Loss>(module, "Loss")
        .value("squared_error", Loss::squared_error)
        .value("absolute_error", Loss::absolute_error)
        .value("huber", Loss::huber)
        .value("quantile", Loss::quantile)
        .value("poisson", Loss::poisson)
        .value("tweedie", Loss::tweedie)
        .value("binary_cross_entropy", Loss::binary_cross_entropy)
        .value("cross_entropy", Loss::cross_entropy);
    nb::enum_<Rule>(module, "Rule")
        .value("plain", Rule::plain)
        .value("momentum", Rule::momentum)
        .value("nesterov", Rule::nesterov)
        .value("adam", Rule::adam);
    nb::enum_<Sharing>(module, "Sharing")
        .value("online", Sharing::online)
        .value("halves", Sharing::halves)
        .value("parts", Sharing::parts)
        .value("rows", Sharing::rows)
        .value("units", Sharing::units);
    nb::enum_<Kernel>(module, "Kernel")
        .value("tiles", Kernel::tiles)
        .value("single_output", Kernel::single_output)
        .value("sparse", Kernel::sparse)
        .value("amx", Kernel::amx);
    nb::class_<LayerPlan>(module, "LayerPlan")
        .def_ro("kernel", &LayerPlan::kernel)
        .def_ro("bfloat16", &LayerPlan::bfloat16)
        .def_ro("skips_inputs", &LayerPlan::skips_inputs)
        .def_ro("skips_deltas", &LayerPlan::skips_deltas);
    nb::class_<Plan>(module, "Plan")
        .def_ro("sharing", &Plan::sharing)
        .def_ro("layers", &Plan::layers);
    module.def(
        "instruction_sets",
        [](bool with_bfloat16) {
            std::vector<std::string> names;
            for (const Target& target : targets())
                if (target.bfloat16 || !with_bfloat16) names.push_back(target.name);
            return names;
        },
        "with_bfloat16"_a = false);
    module.def("shuffle", checked_shuffle, "order"_a.noconvert(), "capsule"_a);
    nb::class_<Embedding>(module, "Embedding")
        .def(nb::init<Index, std::vector<Index>, std::vector<Index>>());
    nb::class_<Model>(module, "Model")
        .def(nb::init<const std::string&, bool, const std::vector<Index>&,
                      const std::vector<std::pair<Function, double>>&, Loss, double, double,
                      const std::optional<Embedding>&, const std::vector<Index>&>(),
             "target"_a, "single"_a, "sizes"_a, "activations"_a, "loss"_a, "loss_parameter"_a,
             "floor"_a, "embedding"_a = nb::none(), "bfloat16_layers"_a = std::vector<Index>())
        .def("predict", &Model::predict)
        .def("plan", &Model::plan, "batch"_a, "threads"_a = 1, "sparse"_a = false, "zeros"_a = 0.0,
             "dropout"_a = false);
    nb::class_<BoundTrainer>(module, "Trainer")
        .def(nb::init<const Model&, int, bool, std::optional<Sharing>>(), "model"_a, "threads"_a,
             "tuned"_a, "forced"_a = nb::none())
        .def("plan", &BoundTrainer::plan)
        .def("run", &BoundTrainer::run)
        .def("gradient", &BoundTrainer::gradient)
        .def("newton_step", &BoundTrainer::newton_step);
    // For the tests, which give it made-up times.
    nb::class_<ThreadTuner>(module, "ThreadTuner")
        .def(nb::init<int, bool>())
        .def("threads", &ThreadTuner::threads)
        .def("start_at_top", &ThreadTuner::start_at_top)
        .def("record", &ThreadTuner::record);
}
