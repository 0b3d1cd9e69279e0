// The twin of reduce.cu.
func.func private @warp_sum(%own: f32) -> f32 {
  %c0 = arith.constant 0 : i32
  %c1 = arith.constant 1 : i32
  %c5 = arith.constant 5 : i32
  %c16 = arith.constant 16 : i32
  %sum = scf.for %round = %c0 to %c5 step %c1 iter_args(%so_far = %own) -> (f32) : i32 {
    %step = arith.shrui %c16, %round : i32
    %other = kernel.shuffle down %so_far, %step : f32
    %next = arith.addf %so_far, %other : f32
    scf.yield %next : f32
  }
  func.return %sum : f32
}

kernel.func @reduce(%x: memref<?xf32>, %total: memref<1xf32>) {
  %of_warp = kernel.shared : memref<32xf32>
  %c0 = arith.constant 0 : index
  %c32 = arith.constant 32 : index
  %zero = arith.constant 0.0 : f32
  %t = kernel.thread_id x
  %threads = kernel.block_dim x
  %blocks = kernel.grid_dim x
  %first = kernel.global_id x
  %stride = arith.muli %blocks, %threads : index
  %n = memref.dim %x, %c0 : memref<?xf32>
  %own = scf.for %i = %first to %n step %stride iter_args(%so_far = %zero) -> (f32) {
    %element = memref.load %x[%i] : memref<?xf32>
    %next = arith.addf %so_far, %element : f32
    scf.yield %next : f32
  }
  %in_warp = func.call @warp_sum(%own) : (f32) -> f32
  %lane = arith.remui %t, %c32 : index
  %leads_warp = arith.cmpi eq, %lane, %c0 : index
  scf.if %leads_warp {
    %warp = arith.divui %t, %c32 : index
    memref.store %in_warp, %of_warp[%warp] : memref<32xf32>
  }
  kernel.barrier
  %in_first_warp = arith.cmpi ult, %t, %c32 : index
  scf.if %in_first_warp {
    %warps = arith.divui %threads, %c32 : index
    %has_part = arith.cmpi ult, %t, %warps : index
    %part = scf.if %has_part -> (f32) {
      %stored = memref.load %of_warp[%t] : memref<32xf32>
      scf.yield %stored : f32
    } else {
      scf.yield %zero : f32
    }
    %in_block = func.call @warp_sum(%part) : (f32) -> f32
    %leads_block = arith.cmpi eq, %t, %c0 : index
    scf.if %leads_block {
      %old = kernel.atomic add %in_block to %total[%c0] : f32 -> memref<1xf32>
    }
  }
  kernel.return
}
