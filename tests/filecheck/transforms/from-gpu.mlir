// RUN: xptx-opt %s -p kernel-simplify | filecheck %s

// CHECK-NOT:  @main
// CHECK:      kernel.func @k(%{{.*}}: memref<?xf32>) attributes {block = array<i32: 32, 1, 1>}
// CHECK-NEXT:   kernel.shared : memref<32xf32>
// CHECK-NEXT:   kernel.thread_id x
// CHECK:        func.call @twice
// CHECK:        kernel.barrier
// CHECK-NEXT:   kernel.return
// CHECK:      func.func @twice

"builtin.module"() ({
  "func.func"() <{function_type = () -> (), sym_name = "main"}> ({
    "any.op"() {value = #any.attribute<1>, other = dense<"text"> : tensor<!any.type>} : () -> ()
    "func.return"() : () -> ()
  }) : () -> ()
  "gpu.module"() <{sym_name = "m"}> ({
    "gpu.func"() <{function_type = (memref<?xf32, 1>) -> (), known_block_size = array<i32: 32, 1, 1>}> ({
    ^bb0(%a: memref<?xf32, 1>, %tile: memref<32xf32, 3>):
      %t = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
      %x = "memref.load"(%a, %t) <{alignment = 4 : i64}> : (memref<?xf32, 1>, index) -> f32
      %y = "func.call"(%x) <{callee = @twice}> : (f32) -> f32
      "memref.store"(%y, %tile, %t) : (f32, memref<32xf32, 3>, index) -> ()
      "gpu.barrier"() : () -> ()
      "gpu.return"() : () -> ()
    }) {gpu.kernel, sym_name = "k", workgroup_attributions = 1 : i64} : () -> ()
    "gpu.func"() <{function_type = (f32) -> f32}> ({
    ^bb0(%x: f32):
      %y = "arith.addf"(%x, %x) : (f32, f32) -> f32
      "gpu.return"(%y) : (f32) -> ()
    }) {sym_name = "twice"} : () -> ()
  }) : () -> ()
}) {gpu.container_module} : () -> ()
