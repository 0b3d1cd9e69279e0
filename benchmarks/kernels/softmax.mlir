// The twin of softmax.cu.
kernel.func @softmax(%x: memref<?x?xf32>, %y: memref<?x?xf32>) {
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %first_round = arith.constant 0 : i32
  %rounds = arith.constant 5 : i32
  %one = arith.constant 1 : i32
  %half_warp = arith.constant 16 : i32
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant -3.4e38 : f32
  %t = kernel.thread_id x
  %row = kernel.block_id x
  %columns = memref.dim %x, %c1 : memref<?x?xf32>
  %own_top = scf.for %i = %t to %columns step %c32 iter_args(%so_far = %lowest) -> (f32) {
    %element = memref.load %x[%row, %i] : memref<?x?xf32>
    %next = arith.maxnumf %so_far, %element : f32
    scf.yield %next : f32
  }
  %top = scf.for %round = %first_round to %rounds step %one iter_args(%so_far = %own_top) -> (f32) : i32 {
    %step = arith.shrui %half_warp, %round : i32
    %other = kernel.shuffle xor %so_far, %step : f32
    %next = arith.maxnumf %so_far, %other : f32
    scf.yield %next : f32
  }
  %own_sum = scf.for %i = %t to %columns step %c32 iter_args(%so_far = %zero) -> (f32) {
    %element = memref.load %x[%row, %i] : memref<?x?xf32>
    %below_top = arith.subf %element, %top : f32
    %power = math.exp %below_top : f32
    memref.store %power, %y[%row, %i] : memref<?x?xf32>
    %next = arith.addf %so_far, %power : f32
    scf.yield %next : f32
  }
  %sum = scf.for %round = %first_round to %rounds step %one iter_args(%so_far = %own_sum) -> (f32) : i32 {
    %step = arith.shrui %half_warp, %round : i32
    %other = kernel.shuffle xor %so_far, %step : f32
    %next = arith.addf %so_far, %other : f32
    scf.yield %next : f32
  }
  scf.for %i = %t to %columns step %c32 {
    %power = memref.load %y[%row, %i] : memref<?x?xf32>
    %share = arith.divf %power, %sum : f32
    memref.store %share, %y[%row, %i] : memref<?x?xf32>
  }
  kernel.return
}
