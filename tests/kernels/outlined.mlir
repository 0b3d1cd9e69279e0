#loc2 = loc("scale.mlir":2:20)
#loc3 = loc("scale.mlir":2:39)
#loc6 = loc("scale.mlir":5:5)
#loc7 = loc("scale.mlir":10:5)
#map = affine_map<(d0)[s0, s1] -> ((d0 - s0) ceildiv s1)>
#map1 = affine_map<(d0)[s0, s1] -> (d0 * s0 + s1)>
"builtin.module"() ({
  "func.func"() <{function_type = (memref<?xf32>, index) -> (), sym_name = "scale"}> ({
  ^bb0(%arg2: memref<?xf32> loc("scale.mlir":2:20), %arg3: index loc("scale.mlir":2:39)):
    %12 = "arith.constant"() <{value = 0 : index}> : () -> index loc(#loc4)
    %13 = "arith.constant"() <{value = 1 : index}> : () -> index loc(#loc5)
    %14 = "affine.apply"(%arg3, %12, %13) <{map = #map}> : (index, index, index) -> index loc(#loc6)
    "gpu.launch_func"(%14, %13, %13, %13, %13, %13, %arg2) <{kernel = @scale_kernel::@scale_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1, 0>}> : (index, index, index, index, index, index, memref<?xf32>) -> () loc(#loc6)
    "gpu.launch_func"(%14, %13, %13, %13, %13, %13, %arg2) <{kernel = @scale_kernel_0::@scale_kernel, operandSegmentSizes = array<i32: 0, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1, 0>}> : (index, index, index, index, index, index, memref<?xf32>) -> () loc(#loc7)
    "func.return"() : () -> () loc(#loc8)
  }) : () -> () loc(#loc1)
  "gpu.module"() <{sym_name = "scale_kernel", targets = [#nvvm.target]}> ({
    "gpu.func"() <{function_type = (memref<?xf32>) -> (), known_block_size = array<i32: 1, 1, 1>}> ({
    ^bb0(%arg1: memref<?xf32> loc("scale.mlir":5:5)):
      %6 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index loc(#loc6)
      %7 = "arith.constant"() <{value = 1 : index}> : () -> index loc(#loc5)
      %8 = "arith.constant"() <{value = 0 : index}> : () -> index loc(#loc4)
      %9 = "affine.apply"(%6, %7, %8) <{map = #map1}> : (index, index, index) -> index loc(#loc6)
      %10 = "memref.load"(%arg1, %9) <{alignment = 4 : i64}> : (memref<?xf32>, index) -> f32 loc(#loc9)
      %11 = "arith.addf"(%10, %10) <{fastmath = #arith.fastmath<none>}> : (f32, f32) -> f32 loc(#loc10)
      "memref.store"(%11, %arg1, %9) : (f32, memref<?xf32>, index) -> () loc(#loc11)
      "gpu.return"() : () -> () loc(#loc6)
    }) {gpu.kernel, sym_name = "scale_kernel", workgroup_attributions = 0 : i64} : () -> () loc(#loc6)
  }) : () -> () loc(#loc6)
  "gpu.module"() <{sym_name = "scale_kernel_0", targets = [#nvvm.target]}> ({
    "gpu.func"() <{function_type = (memref<?xf32>) -> (), known_block_size = array<i32: 1, 1, 1>}> ({
    ^bb0(%arg0: memref<?xf32> loc("scale.mlir":10:5)):
      %0 = "gpu.block_id"() <{dimension = #gpu<dim x>}> : () -> index loc(#loc7)
      %1 = "arith.constant"() <{value = 1 : index}> : () -> index loc(#loc5)
      %2 = "arith.constant"() <{value = 0 : index}> : () -> index loc(#loc4)
      %3 = "affine.apply"(%0, %1, %2) <{map = #map1}> : (index, index, index) -> index loc(#loc7)
      %4 = "memref.load"(%arg0, %3) : (memref<?xf32>, index) -> f32 loc(#loc12)
      %5 = "math.sqrt"(%4) <{fastmath = #arith.fastmath<none>}> : (f32) -> f32 loc(#loc13)
      "memref.store"(%5, %arg0, %3) : (f32, memref<?xf32>, index) -> () loc(#loc14)
      "gpu.return"() : () -> () loc(#loc7)
    }) {gpu.kernel, sym_name = "scale_kernel", workgroup_attributions = 0 : i64} : () -> () loc(#loc7)
  }) : () -> () loc(#loc7)
}) {dlti.dl_spec = #dlti.dl_spec<index = 64 : i64>, gpu.container_module} : () -> () loc(#loc)
#loc = loc("scale.mlir":1:1)
#loc1 = loc("scale.mlir":2:3)
#loc4 = loc("scale.mlir":3:11)
#loc5 = loc("scale.mlir":4:11)
#loc8 = loc("scale.mlir":15:5)
#loc9 = loc("scale.mlir":6:12)
#loc10 = loc("scale.mlir":7:12)
#loc11 = loc("scale.mlir":8:7)
#loc12 = loc("scale.mlir":11:12)
#loc13 = loc("scale.mlir":12:12)
#loc14 = loc("scale.mlir":13:7)

