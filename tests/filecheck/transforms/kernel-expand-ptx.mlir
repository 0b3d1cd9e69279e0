// RUN: xptx-opt %s --split-input-file -p kernel-expand-ptx | filecheck %s
// RUN: xptx-opt %s --split-input-file -p kernel-expand-ptx,kernel-expand-ptx | filecheck %s

// An instruction that has a portable equivalent becomes that, in place.

// CHECK-LABEL: @portable
// CHECK-NEXT: %[[PRODUCT:.*]] = arith.muli %n, %n : i32
// CHECK-NEXT: %[[SUM:.*]] = arith.addi %[[PRODUCT]], %n : i32
// CHECK-NEXT: func.return %[[SUM]]
func.func @portable(%n: i32) -> i32 {
  %r = ptx.mad lo.s32(%n, %n, %n) : (i32, i32, i32) -> i32
  func.return %r : i32
}

// -----

// Any other arithmetic becomes one function for each form, however its modifiers are ordered.

// CHECK-LABEL: @outlined
// CHECK-NEXT: func.call @ptx.shf.l.wrap.b32(%n, %n, %n)
// CHECK-NEXT: func.call @ptx.shf.l.wrap.b32(
// CHECK: func.func private @ptx.shf.l.wrap.b32(
// CHECK-NOT: ptx.
// CHECK: arith.shli %{{.*}} : i32
// CHECK-NOT: ptx.
// CHECK: func.return
// CHECK-NOT: func.func private
func.func @outlined(%n: i32) -> i32 {
  %a = ptx.shf l.wrap.b32(%n, %n, %n) : (i32, i32, i32) -> i32
  %b = ptx.shf wrap.l.b32(%a, %n, %n) : (i32, i32, i32) -> i32
  func.return %b : i32
}

// -----

// CHECK-LABEL: @rounded_by_the_host
// CHECK: func.func private @ptx.sub.rm.f64(
// CHECK: arith.negf
// CHECK: func.call @xptx.rounded.add(
// CHECK: func.func private @xptx.rounded.add(f64, f64, i32) -> f64
func.func @rounded_by_the_host(%y: f64) -> f64 {
  %r = ptx.sub rm.f64(%y, %y) : (f64, f64) -> f64
  func.return %r : f64
}

// -----

// A division is guarded unless its divisor is a harmless constant.

// CHECK-LABEL: @division
// CHECK: arith.divsi %n, %seven
// CHECK-NEXT: func.call @arith.divsi.i32(
// CHECK: func.func private @arith.divsi.i32(
// CHECK: %[[DIVISOR:.*]] = arith.select
// CHECK: arith.divsi %{{.*}}, %[[DIVISOR]]
func.func @division(%n: i32) -> i32 {
  %seven = arith.constant 7 : i32
  %a = arith.divsi %n, %seven : i32
  %b = arith.divsi %a, %n : i32
  func.return %b : i32
}

// -----

// CHECK-LABEL: @halves_and_elementary_functions
// CHECK-NEXT: func.call @arith.addf.f16.f16(%h, %h)
// CHECK-NEXT: func.call @math.exp.f32(%x)
// CHECK-NEXT: math.exp %y : f64
func.func @halves_and_elementary_functions(%h: f16, %x: f32, %y: f64) -> (f16, f32, f64) {
  %a = arith.addf %h, %h : f16
  %b = math.exp %x : f32
  %c = math.exp %y : f64
  func.return %a, %b, %c : f16, f32, f64
}

// -----

// Hints go. A load that bypasses the first-level cache sees what other threads write.

// CHECK-LABEL: @memory
// CHECK-NEXT: %[[A:.*]] = kernel.load %p : !kernel.ptr<global>
// CHECK-NEXT: %[[B:.*]] = kernel.load %p order(volatile)
// CHECK-NEXT: kernel.store %[[A]], %[[B]]
// CHECK-SAME: order(release) scope(device)
// CHECK-NEXT: kernel.atomic add
// CHECK-NEXT: kernel.return
kernel.func @memory(%p: !kernel.ptr<global>, %policy: i64) {
  ptx.prefetch global.L2(%p) : (!kernel.ptr<global>) -> ()
  %a = ptx.ld "global.L2::cache_hint.u32"(%p, %policy) : (!kernel.ptr<global>, i64) -> i32
  %b = ptx.ld global.cg.u32(%p) : (!kernel.ptr<global>) -> i32
  ptx.st release.gpu.global.v2.u32(%p, %a, %b) : (!kernel.ptr<global>, i32, i32) -> ()
  ptx.red "global.add.L2::cache_hint.u32"(%p, %a, %policy) : (!kernel.ptr<global>, i32, i64) -> ()
  kernel.return
}

// -----

// CHECK-LABEL: @a_copy_completes_at_once
// CHECK: %[[WORD:.*]] = kernel.load %from
// CHECK-NEXT: kernel.store %[[WORD]]
// CHECK-NEXT: func.return
func.func @a_copy_completes_at_once(%to: !kernel.ptr<shared>, %from: !kernel.ptr<global>) {
  %four = arith.constant 4 : i32
  ptx.cp.async ca.shared.global(%to, %from, %four) : (!kernel.ptr<shared>, !kernel.ptr<global>, i32) -> ()
  ptx.cp.async.wait_all() : () -> ()
  func.return
}

// -----

// CHECK-LABEL: @warps
// CHECK: kernel.barrier
// CHECK: kernel.lane_id
// CHECK: kernel.shuffle index
// CHECK: func.call @ptx.movmatrix.sync.aligned.m8n8.trans.b16(
// CHECK: func.func private @ptx.movmatrix
// CHECK: kernel.shuffle index
func.func @warps(%n: i32) -> i32 {
  %zero = arith.constant 0 : i32
  ptx.bar sync(%zero) : (i32) -> ()
  %a = ptx.shfl sync.down.b32(%n, %n, %n, %n) : (i32, i32, i32, i32) -> i32
  %b = ptx.movmatrix sync.aligned.m8n8.trans.b16(%a) : (i32) -> i32
  func.return %b : i32
}

// -----

// Of inline PTX, the CPU has the video instructions. The rest is left for the back end to refuse.

// CHECK-LABEL: @inline_ptx
// CHECK-NEXT: func.call @{{"?}}ptx.vadd.u32.u32.u32
// CHECK-NEXT: ptx.asm "getctarank
func.func @inline_ptx(%n: i32) -> i32 {
  %a = ptx.asm "vadd.u32.u32.u32 $0, $1.b0, $2.h1;"(%n, %n) : (i32, i32) -> i32
  %b = ptx.asm "getctarank.shared::cluster.u32 $0, $1;"(%a) : (i32) -> i32
  func.return %b : i32
}
