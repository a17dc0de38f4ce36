/* Usage: bad_argument ORDER POSITION. Calls cblas_dgemm with -1 as that argument. */
#include <stdio.h>
#include <stdlib.h>

void cblas_dgemm(int, int, int, int, int, int, double, const double*, int, const double*, int,
                 double, double*, int);

#if defined(OWN_XERBLA)
void xerbla_(const char* routine, const int* position) { printf("%.5s %d\n", routine, *position); }
#elif defined(OWN_CBLAS_XERBLA)
void cblas_xerbla(int position, const char* routine, const char* format, ...) {
  printf("%s %d%s\n", routine, position, format);
}
#endif

int main(int count, char** words) {
  if (count != 3) return 2;
  int at[] = {0, atoi(words[1]), 111, 111, 2, 3, 4, 0, 0, 4, 0, 4, 0, 0, 4};
  at[atoi(words[2])] = -1;
  cblas_dgemm(at[1], at[2], at[3], at[4], at[5], at[6], 1, NULL, at[9], NULL, at[11], 0, NULL,
              at[14]);
  puts("went on");
}
