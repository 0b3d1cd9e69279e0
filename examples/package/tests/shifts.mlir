// RUN: xptx-opt %s -p 'divide-by-shifting{largest=8}' --print-debuginfo | filecheck %s
// RUN: xptx-run %s -p divide-by-shifting --compare-passes --block 64 --arg zeros:i32:64

kernel.func @k(%out: memref<64xi32>) {
  %i = kernel.thread_id x
  %c3 = arith.constant 3 : index
  %c4 = arith.constant 4 : index
  %c16 = arith.constant 16 : index
  %square = arith.muli %i, %i : index

  // CHECK:      %[[TWO:.*]] = arith.constant 2 : index
  // CHECK-NEXT: arith.shrui %square, %[[TWO]] {{.*}}shifts.mlir":13:3)
  %quarter = arith.divui %square, %c4 : index

  // CHECK-NEXT: arith.divui %{{.*}}, %c3
  // CHECK-NEXT: arith.divui %{{.*}}, %c16
  %third = arith.divui %quarter, %c3 : index
  %result = arith.divui %third, %c16 : index

  %value = arith.index_cast %result : index to i32
  memref.store %value, %out[%i] : memref<64xi32>
  kernel.return
}
