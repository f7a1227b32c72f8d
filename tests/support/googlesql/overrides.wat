;; Replacements for the hottest functions of zetasql 0.1.5, which is an unoptimized debug build.
;; Each export's name is the index of the function that it replaces. A `call` takes such an index too.
;; To find candidates, run `perf record -g` on a test: the symbols are `wasm[0]::function[INDEX]`.
(module
  (memory 1)

  ;; Debug assertions on ZetaSQL's own memory, which a release build omits. None of them inspects SQL.
  (func (export "1498") (param i32))       ;; IdString::CheckAlive
  (func (export "729") (param i32 i32))    ;; raw_hash_set::AssertHashEqConsistent, for the set of live IdString pools
  (func (export "16318") (param i32 i32))  ;; The same, for case-insensitive sets of IdString

  ;; Accessors of a first member, whose address is that of the enclosing object.
  (func (export "49") (export "56") (export "86") (param $this i32) (result i32) (local.get $this))

  ;; std::vector::__end_cap
  (func (export "236") (param $this i32) (result i32) (i32.add (local.get $this) (i32.const 8)))

  ;; Functions that wrap or forward a pointer, and return it unchanged.
  (func (export "527") (param $pointer i32) (result i32) (local.get $pointer))
  (func (export "154") (export "3957") (param $this i32) (param $pointer i32) (result i32) (local.get $pointer))

  ;; Constructors of an iterator from a pointer.
  (func (export "533") (export "554") (param $this i32) (param $pointer i32)
    (i32.store (local.get $this) (local.get $pointer)))

  ;; raw_hash_set::capacity and std::string::__get_long_pointer
  (func (export "149") (export "37") (param $this i32) (result i32) (i32.load (local.get $this)))

  ;; raw_hash_set::is_soo, for sets without the small object optimization
  (func (export "124") (param i32) (result i32) (i32.const 0))

  ;; A std::string has 12 bytes. If byte 11 has its top bit set, a pointer is at offset 0 and the size at offset 4.
  ;; Otherwise the characters are at offset 0 and byte 11 is the size.

  ;; std::string::__is_long
  (func (export "31") (param $this i32) (result i32)
    (i32.shr_u (i32.load8_u offset=11 (local.get $this)) (i32.const 7)))

  ;; std::string::size
  (func (export "30") (param $this i32) (result i32)
    (select
      (i32.load offset=4 (local.get $this))
      (i32.load8_u offset=11 (local.get $this))
      (i32.shr_u (i32.load8_u offset=11 (local.get $this)) (i32.const 7))))

  ;; std::string::data and std::string::__get_pointer
  (func (export "28") (export "82") (param $this i32) (result i32)
    (select
      (i32.load (local.get $this))
      (local.get $this)
      (i32.shr_u (i32.load8_u offset=11 (local.get $this)) (i32.const 7))))

  ;; std::string::operator string_view
  (func (export "92") (param $view i32) (param $this i32) (local $is_long i32)
    (local.set $is_long (i32.shr_u (i32.load8_u offset=11 (local.get $this)) (i32.const 7)))
    (i32.store (local.get $view) (select (i32.load (local.get $this)) (local.get $this) (local.get $is_long)))
    (i32.store offset=4 (local.get $view)
      (select (i32.load offset=4 (local.get $this)) (i32.load8_u offset=11 (local.get $this)) (local.get $is_long))))

  ;; operator< of two std::string
  (func (export "8046") (param $left i32) (param $right i32) (result i32)
    (local $left_size i32) (local $right_size i32) (local $index i32) (local $difference i32)
    (local.set $left_size (i32.load8_u offset=11 (local.get $left)))
    (if (i32.gt_u (local.get $left_size) (i32.const 127))
      (then
        (local.set $left_size (i32.load offset=4 (local.get $left)))
        (local.set $left (i32.load (local.get $left)))))
    (local.set $right_size (i32.load8_u offset=11 (local.get $right)))
    (if (i32.gt_u (local.get $right_size) (i32.const 127))
      (then
        (local.set $right_size (i32.load offset=4 (local.get $right)))
        (local.set $right (i32.load (local.get $right)))))
    (loop $next_character
      (if (i32.eq (local.get $index) (local.get $right_size)) (then (return (i32.const 0))))
      (if (i32.eq (local.get $index) (local.get $left_size)) (then (return (i32.const 1))))
      (local.set $difference
        (i32.sub
          (i32.load8_u (i32.add (local.get $left) (local.get $index)))
          (i32.load8_u (i32.add (local.get $right) (local.get $index)))))
      (local.set $index (i32.add (local.get $index) (i32.const 1)))
      (br_if $next_character (i32.eqz (local.get $difference))))
    (i32.lt_s (local.get $difference) (i32.const 0)))

  ;; std::lower_bound over 4-byte indexes into a vector of strings, which every insertion into a TupleSchema calls
  (func (export "8047") (param $first i32) (param $last i32) (param $key_index i32) (param $vector i32) (result i32)
    (local $strings i32) (local $key i32) (local $middle i32)
    (local.set $strings (i32.load (local.get $vector)))
    (local.set $key (i32.add (local.get $strings) (i32.mul (i32.load (local.get $key_index)) (i32.const 12))))
    (loop $bisect
      (if (i32.eq (local.get $first) (local.get $last)) (then (return (local.get $first))))
      (local.set $middle
        (i32.add
          (local.get $first)
          (i32.shl (i32.shr_u (i32.sub (local.get $last) (local.get $first)) (i32.const 3)) (i32.const 2))))
      (if
        (call 8046
          (i32.add (local.get $strings) (i32.mul (i32.load (local.get $middle)) (i32.const 12)))
          (local.get $key))
        (then (local.set $first (i32.add (local.get $middle) (i32.const 4))))
        (else (local.set $last (local.get $middle))))
      (br $bisect))
    (unreachable)))
