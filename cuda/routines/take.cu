// kTake: a flat grid over the result.

extern "C" __global__ void __launch_bounds__(kThreads, 1) take(const Operands call) {
  ForEachItem(call.to, call.width, [&](i64 item, i64 segment) {
    const i64 moved =
        StartOf(call.from, *At<i64>(call.second, segment)) - StartOf(call.to, segment);
    *At<Element>(call.result, item) = *At<Element>(call.first, item + moved * call.width);
  });
}
