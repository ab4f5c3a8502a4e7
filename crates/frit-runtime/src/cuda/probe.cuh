
// Follows a user's source, so that the compiler spells out each kernel's parameters in the mangled name of an instance
// of `frit_tell`. The numbers are those of `Slot::code`. Names have a prefix, since the user's macros still hold.
namespace frit_probe {
template <class frit_t> struct frit_number { enum { frit_code = 0 }; };
template <class frit_t> struct frit_number<const frit_t> : frit_number<frit_t> {};
template <class frit_t> struct frit_number<volatile frit_t> : frit_number<frit_t> {};
template <class frit_t> struct frit_number<const volatile frit_t> : frit_number<frit_t> {};
#define FRIT_NUMBER(frit_t, frit_class) \
    template <> struct frit_number<frit_t> { enum { frit_code = 8 * frit_class + 32 * sizeof(frit_t) }; };
#define FRIT_INTEGERS(frit_t) FRIT_NUMBER(signed frit_t, 1) FRIT_NUMBER(unsigned frit_t, 1)
FRIT_NUMBER(bool, 1) FRIT_NUMBER(char, 1) FRIT_NUMBER(float, 2) FRIT_NUMBER(double, 2)
FRIT_INTEGERS(char) FRIT_INTEGERS(short) FRIT_INTEGERS(int) FRIT_INTEGERS(long) FRIT_INTEGERS(long long)

// A struct or an enum is known by its size alone, and a struct may hold a pointer.
template <class frit_t> struct frit_slot {
    enum { frit_known = frit_number<frit_t>::frit_code, frit_code = frit_known ? frit_known : 3 + 32 * sizeof(frit_t) };
};
template <class frit_t> struct frit_slot<frit_t *> { enum { frit_code = 1 + frit_number<frit_t>::frit_code }; };

template <int... frit_codes> struct frit_list {};
template <class... frit_t> __device__ frit_list<frit_slot<frit_t>::frit_code...> frit_of(void (*)(frit_t...));
template <class frit_t> __global__ void frit_tell() {}
}
