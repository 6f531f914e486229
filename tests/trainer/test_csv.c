/* Reading CSV files as people save them. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/trainer/data_folder.h"
#include "trainer/data/number.h"
#include "trainer/random.h"

#define COUNT(array) (sizeof(array) / sizeof(array)[0])
#define HEADER "a,b,label\n"
#define ROWS "1.5,20,dog\n-3,0.25,cat\n4,1000,dog\n"

static void save(const char *name, const char *text)
{
    save_bytes(name, text, strlen(text));
}

static void save_both(const char *text)
{
    save("train.csv", text);
    save("test.csv", text);
}

/* The samples of ROWS. */
static void assert_clean(struct dataset_request request, const char *text)
{
    static const float values[] = {1.5f, 20, -3, 0.25f, 4, 1000};
    struct dataset data;
    struct failure failure;
    if (dataset_load(&data, &request, &failure) < 0)
        fail_msg("%s\nis refused: %s", text, failure.text);
    if (data.features != 2 || data.training.count != 3 || data.test.count != 3)
        fail_msg("%s\nhas %zu samples of %zu features", text, data.training.count, data.features);
    assert_memory_equal(data.training.values, values, sizeof values);
    assert_memory_equal(data.test.values, values, sizeof values);
    assert_memory_equal(data.training.labels, "\1\0\1", 3);
    assert_memory_equal(data.test.labels, "\1\0\1", 3);
    dataset_free(&data);
}

static void every_spelling_gives_the_same_samples(void **state)
{
    (void)state;
    const char *texts[] = {
        HEADER ROWS,
        ROWS,
        "\xef\xbb\xbf" ROWS,
        "a,b,label\r\n1.5,20,dog\r\n-3,0.25,cat\r4,1000,dog",
        "\n# made today, by \"me\n" HEADER
        "\n1.5,20,dog\n \t\n  # 9,9,cat\n-3,.25,cat\n,,\n4,1e3,dog\n\n",
        "Pets\n\n" ROWS,
        "Pets, 2024,,,\nRows,3\n" HEADER ROWS,
        "sep=;\na;b;label\n1,5;20;dog\n-3;0,25;cat\n4;1000;dog\n",
        "1,5;20;1\n-3;0,25;0\n4;1000;1\n",
        "a\tb\tlabel\n1.5\t20\tdog\n-3\t0.25\tcat\n4\t1000\tdog\n",
        "1.5|20|dog\n-3|0.25|cat\n4|1000|dog\n",
        "  1.5e+00   2.0e+01 1.0e+00\n -3.0e+00   2.5e-01 0.0e+00\n  4.0e+00   1.0e+03 1\n",
        "\"a\",\"b,\n\"\"c\"\"\",\"label \"\n\"1,5\",\"20\",\"a, dog\"\n-3,\"0,25\",\"a, "
        "cat\"\n4,1000,\"a, dog\"\n",
        "a, b, label,\n1.5, +20, dog ,\n-3, 0.25, cat,\n4., 1000, dog,\n",
        "Target,a,b\n1,1.5,20\n0,-3,0.25\n1.0,4,1000\n",
        "a,CLASS,b\n1.5,1,20\n-3,-1,0.25\n4,+1,1000\n",
        "# a,label,b\n1.5,1,20\n-3,0,0.25\n4,1,1000\n",
        "1,1.5,20\n0,-3,0.25\n1,4,1000\n",
        "a,pet,b\n1.5,dog,20\n-3,cat,0.25\n4,dog,1000\n",
        "label,400,410\ndog,1.5,20\ncat,-3,0.25\ndog,4,1000\n",
        ",a,b,label\n7,1.5,20,dog\n2,-3,0.25,cat\n5,4,1000,dog\n",
        ",0,1,2\n7,1.5,20,1\n2,-3,0.25,0\n5,4,1000,1\n",
        "Unnamed: 0,a,b,pet,Id\n7,1.5,20,dog,x\n2,-3,0.25,cat,y\n5,4,1000,dog,z\n",
    };
    for (size_t i = 0; i < COUNT(texts); i++) {
        save_both(texts[i]);
        assert_clean(everything, texts[i]);
    }
}

static void what_is_wrong_or_ambiguous_is_named(void **state)
{
    (void)state;
    const struct {
        const char *text, *place, *cause;
    } cases[] = {
        {"", "line 1", "no samples"},
        {HEADER, "line 1", "no samples after its header"},
        {"a,b,c\n", "line 1", "no samples after its header"},
        {"\xff\xfe"
         "a",
         "line 1", "UTF-16"},
        {"PK\3\4", "", "zip archive"},
        {HEADER ROWS "\r\n1,2\r\n", "line 6", "has 2 fields, but most have 3"},
        {HEADER ROWS "1,2,3,dog\n", "line 5", "has 4 fields"},
        {"1,dog\n" ROWS, "line 1", "has 2 fields"},
        {"1;2;3\n" ROWS, "line 1", "has 1 field,"},
        {"a,label\n" ROWS, "line 1", "has 2 fields"},
        {HEADER "cm,kg,name\n" ROWS, "line 2", "'cm' in column 1 ('a') is not a number"},
        {HEADER ROWS "1,,dog\n", "line 5", "missing values"},
        {HEADER ROWS "1,nan,dog\n", "line 5", "missing values"},
        {"n/a,1,dog\n" ROWS, "line 1", "missing values"},
        {HEADER ROWS "#DIV/0!,1,dog\n", "line 5", "missing values"},
        {"label,a,b\ndog,1,2\n#cat,3,4\nowl,5,6\n", "line 3", "a comment or a sample"},
        {"a,smoker,y\n1.5,True,0\n2.5,False,1\n3.5,True,1\n4.5,True,0\n", "line 1",
         "--label-column"},
        {"1,2,3,4,5\n.5,1,1,1,0\n.7,2,2,2,1\n.9,3,3,3,1\n", "line 1", "from 1 to 5"},
        {HEADER ROWS "0x10,1,dog\n", "line 5", "not a number"},
        {HEADER ROWS "1e31,1,dog\n", "line 5", "beyond the limit"},
        {HEADER ROWS "\"1,5\",1,dog\n", "line 5", "another decimal mark than '1.5' in line 2"},
        {HEADER "1,\"1,000\",dog\n2,3,cat\n", "line 2", "mark between thousands"},
        {"a;label\n1.000;dog\n3;cat\n", "line 2", "mark between thousands"},
        {HEADER ROWS "1,2,\"dog\n3,4,cat\n", "line 5", "never closed"},
        {HEADER ROWS "1,2,\"dog\"s\n", "line 5", "quote is out of place"},
        {HEADER ROWS "1,2,\"do\ng\"\n", "line 5", "control characters"},
        {HEADER ROWS "1,2,NA\n", "line 5", "label in column 3 ('label') is missing"},
        {HEADER ROWS "1,2,Dog\n", "line 5", "'Dog' is nearly the same as 'dog'"},
        {HEADER ROWS HEADER, "line 5", "not a number"},
        {HEADER "1,2,0\n1,2,1\n1,2,O\n", "line 4", "only text among the numbers"},
        {HEADER "1,2,dog\n3,4,dog\n", "line 2", "two classes or more"},
        {"class,b,label\n" ROWS, "line 1", "both column 1 ('class') and column 3 ('label')"},
        {"a,pet,home\n1,dog,yard\n", "line 2", "both 'dog' in column 2 ('pet') and 'yard'"},
        {"id,label\n1,dog\n2,cat\n", "line 2", "only a label and an index"},
        {"1,5,0\n0,6,1\n", "line 1", "both column 1 and column 3 could hold the labels"},
        {"1.5,5,0.5\n0,6,1\n", "line 1", "neither column 1 nor column 3"},
        {"0,1,2\n1.5,2,0\n", "line 1", "could be a sample or the names"},
        {"0,1,2,3,0\n1.5,2,3,4,1\n2.5,2,3,4,0\n", "line 1", "could be a sample or the names"},
        {"400,410,pet\n" ROWS, "line 1", "could be a header"},
        {"1,2,target\n3,4,decoy\n5,6,target\n", "line 1", "is a label in line 3"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        save("train.csv", cases[i].text);
        assert_request_refused(everything, "train.csv", cases[i].cause);
        assert_request_refused(everything, cases[i].place, cases[i].cause);
    }
    save_bytes("train.csv", "a\0,\0b\0", 6);
    assert_request_refused(everything, "train.csv, line 1", "UTF-16");
    save_bytes("train.csv", HEADER "1,2,dog\0", sizeof HEADER + 7);
    assert_request_refused(everything, "train.csv, line 2", "NUL byte");
}

/* pandas.concat() of unnamed features and labels calls two columns 0. */
static void joined_frames_have_a_header(void **state)
{
    (void)state;
    const char *texts[] = {
        "0,1,2,3,4,0\n0.5,1,1,1,2.5,1\n1.5,1,1,1,3.5,0\n",
        "0,0,1,2,3,4\n1,0.5,1,1,1,2.5\n0,1.5,1,1,1,3.5\n",
        ",0,1,2,3,4,0\n0,0.5,1,1,1,2.5,1\n1,1.5,1,1,1,3.5,0\n",
    };
    static const float values[] = {0.5f, 1, 1, 1, 2.5f, 1.5f, 1, 1, 1, 3.5f};
    for (size_t i = 0; i < COUNT(texts); i++) {
        struct dataset data;
        struct failure failure;
        save_both(texts[i]);
        if (dataset_load(&data, &everything, &failure) < 0)
            fail_msg("%s\nis refused: %s", texts[i], failure.text);
        assert_int_equal(data.training.count, 2);
        assert_memory_equal(data.test.values, values, sizeof values);
        assert_memory_equal(data.test.labels, "\1\0", 2);
        dataset_free(&data);
    }
}

static void a_flag_chooses_the_label(void **state)
{
    (void)state;
    struct dataset_request request = everything;
    save_both("target,y,b\n1.5,1,20\n-3,0,0.25\n4,1,1000\n");
    request.label_column = "Y";
    assert_clean(request, "by name");
    request.label_column = "2";
    assert_clean(request, "by number");
    request.label_column = "z";
    assert_request_refused(request, "train.csv, line 1", "no column 'z'");
    request.label_column = "4";
    assert_request_refused(request, "train.csv, line 1", "from 1 to 3");
}

static void the_test_file_must_match(void **state)
{
    (void)state;
    save("train.csv", HEADER ROWS);
    save("test.csv", ";label;A;b\n0;dog;1,5;20\n1;cat;-3;0,25\n2;dog;4;1000\n");
    assert_clean(everything, "another dialect");
    save("test.csv", "b,a,label\n" ROWS);
    assert_request_refused(everything, "test.csv, line 1", "same order");
    save("test.csv", "a,label\n1,dog\n");
    assert_request_refused(everything, "test.csv, line 1", "column 2 ('b') of");
    save("test.csv", "1,2\n3,4\n");
    assert_request_refused(everything, "test.csv, line 1", "2 columns");
    save("test.csv", HEADER "1,2,cow\n");
    assert_request_refused(everything, "test.csv, line 2",
                           "no training sample has the label 'cow'");
}

static void finds_the_usual_names(void **state)
{
    (void)state;
    const char *names[][2] = {{"fashion-mnist_train.csv", "fashion-mnist_test.csv"},
                              {"Training.CSV", "Testing.CSV"},
                              {"train_data.tsv", "test_data.tsv"},
                              {"train.csv.gz", "test.csv.gz"}};
    save("sample_submission.csv", "id,label\n");
    for (size_t i = 0; i < COUNT(names); i++) {
        save(names[i][0], HEADER ROWS);
        save_repeated(names[i][1], HEADER ROWS, strlen(HEADER ROWS), "\n", 1, 0);
        assert_clean(everything, names[i][0]);
        assert_int_equal(unlink(names[i][0]) || unlink(names[i][1]), 0);
    }
    save("pets.csv", HEADER ROWS);
    assert_request_refused(everything, "several CSV files", "give --data one of them");
}

/* Row i is i, then 1000 + 3 i, then a constant, and has the label i mod 3. */
static void save_numbered(const char *name, int rows)
{
    FILE *file = fopen(name, "w");
    assert_non_null(file);
    for (int i = 0; i < rows; i++)
        fprintf(file, "%d,%d,7,%c\n", i, 1000 + 3 * i, "bca"[i % 3]);
    assert_int_equal(fclose(file), 0);
}

static uint64_t rows_in(const struct samples *samples)
{
    uint64_t rows = 0;
    for (size_t i = 0; i < samples->count; i++) {
        int row = ((int)((float *)samples->values)[2 * i] - 1000) / 3;
        assert_int_equal(samples->labels[i], (row + 1) % 3);
        rows |= UINT64_C(1) << row;
    }
    return rows;
}

static void one_file_is_split_by_the_seed(void **state)
{
    (void)state;
    uint64_t held_out[3];
    save_numbered("rows.csv", 50);
    for (uint64_t run = 0; run < 3; run++) {
        struct dataset data;
        load(&data, (struct dataset_request){run ? "rows.csv" : ".", .seed = run / 2, .ranks = 1});
        assert_string_equal(data.origin, "CSV without a header, labels in column 4, index in "
                                         "column 1, a fifth held out");
        assert_string_equal(data.class_names[0], "a");
        assert_int_equal(data.training.count, 40);
        assert_int_equal(data.test.count, 10);
        held_out[run] = rows_in(&data.test);
        assert_int_equal(held_out[run] ^ rows_in(&data.training), (UINT64_C(1) << 50) - 1);
        dataset_free(&data);
    }
    assert_int_equal(held_out[0], held_out[1]);
    assert_int_not_equal(held_out[1], held_out[2]);
}

static void a_test_file_without_labels_is_passed_over(void **state)
{
    (void)state;
    struct dataset data;
    save("train.csv", HEADER ROWS ROWS ROWS);
    save("test.csv", "id,a,b\n1,2,3\n");
    load(&data, everything);
    assert_non_null(strstr(data.origin, "the test file has no labels"));
    assert_int_equal(data.training.count, 7);
    assert_int_equal(data.test.count, 2);
    dataset_free(&data);
}

static void a_label_that_occurs_once_is_pointed_out(void **state)
{
    (void)state;
    struct dataset data;
    save("train.csv", HEADER ROWS ROWS "1,2,dgo\n");
    load(&data, everything);
    assert_non_null(strstr(data.origin, "only line 8 has the label 'dgo'"));
    dataset_free(&data);
}

static void each_measurement_gets_its_own_scale(void **state)
{
    (void)state;
    struct dataset data;
    save_both("a,b,c,label\n1,1000000,7,0\n3,1000004,7,1\n");
    load(&data, everything);
    float inputs[3];
    dataset_inputs(&data, &data.test, 0, inputs);
    assert_memory_equal(inputs, ((float[]){-1, -1, 0}), sizeof inputs);
    assert_null(data.class_names);
    assert_int_equal(data.image.channels, 0);
    dataset_free(&data);
}

/* As MNIST is passed round: no header, the label first, and a last pixel that is seldom lit. */
static void save_pixels(const char *name, const char *exponent)
{
    FILE *file = fopen(name, "w");
    assert_non_null(file);
    for (int row = 0; row < 40; row++) {
        fprintf(file, "%d", row % 4);
        for (int i = 0; i < 63; i++)
            fprintf(file, ",%d%s", row + i, exponent);
        fprintf(file, ",%d\n", row == 9);
    }
    assert_int_equal(fclose(file), 0);
}

static void pixels_share_a_scale_and_make_an_image(void **state)
{
    (void)state;
    const char *exponents[] = {"", "e-3"};
    for (size_t real = 0; real < 2; real++) {
        struct dataset data;
        save_pixels("train.csv", exponents[real]);
        save_pixels("test.csv", exponents[real]);
        load(&data, everything);
        assert_int_equal(data.real, real);
        assert_int_equal(data.classes, 4);
        assert_null(data.scales);
        assert_image_equal(data.image, (struct image_shape){1, 8, 8, false});
        double squares = 0;
        for (size_t row = 0; row < 40; row++) {
            float inputs[64];
            dataset_inputs(&data, &data.test, row, inputs);
            for (size_t i = 0; i < 64; i++)
                squares += inputs[i] * inputs[i];
        }
        assert_true(fabs(squares / (40 * 64) - 1) < 1e-5);
        dataset_free(&data);
    }
}

/* With rows of 7 bytes, the reader's chunks of 2^16 end at every place in a row. */
static void lines_are_counted_across_chunks(void **state)
{
    (void)state;
    FILE *file = fopen("train.csv", "w");
    assert_non_null(file);
    fputs("a,label\r\n", file);
    for (int line = 2; line < 70000; line++)
        fputs("12,ab\r\n", file);
    fputs("x,ab\r\n", file);
    assert_int_equal(fclose(file), 0);
    assert_request_refused(everything, "line 70000:", "'x' in column 1");
}

static void refuses_what_has_no_end(void **state)
{
    (void)state;
    save("train.csv", HEADER ROWS);
    assert_endless_files_refused("train.csv", 2);
    assert_request_refused((struct dataset_request){"/dev/zero", .ranks = 1}, "/dev/zero",
                           "not a regular file");
    save_repeated("train.csv", "", 0, "7", 1, 9 << 20);
    assert_request_refused(everything, "line 1", "limit of 8 MiB");
    save_repeated("train.csv", "", 0, "7,", 2, 3 << 20);
    assert_request_refused(everything, "line 1", "1048576 columns");
    save_repeated("train.csv", "", 0, "\n", 1, 1 << 20);
    assert_request_refused(everything, "line 100002", "blank lines and comments");
    char comment[1024];
    memset(comment, '#', sizeof comment);
    comment[0] = '\n';
    save_repeated("train.csv", "", 0, comment, sizeof comment, 33 << 20);
    assert_request_refused(everything, "train.csv", "more than 200 times its size");

    FILE *file = fopen("train.csv", "w");
    assert_non_null(file);
    for (int i = 0; i < 300; i++)
        fprintf(file, "0.5,class%d\n", i);
    assert_int_equal(fclose(file), 0);
    assert_request_refused(everything, "line 257", "limit of 256 classes");
}

static void numbers_agree_with_strtod(void **state)
{
    (void)state;
    struct random random = {1};
    struct number number;
    for (int i = 0; i < 20000; i++) {
        char text[128];
        double value = random_signed(&random) * pow(10, i % 41 - 20);
        snprintf(text, sizeof text, i % 2 ? "%.*f" : "%.*e", i % 23, value);
        assert_true(number_parse(text, &number));
        if (number.value != strtod(text, NULL))
            fail_msg("%s is read as %.17g", text, number.value);
    }
    const char *others[] = {"", "-", ".", "e5", "1e", "1e+", "1.2.3", "1 000", "--1", "1e99999"};
    for (size_t i = 0; i < COUNT(others); i++)
        assert_false(number_parse(others[i], &number));
}

/* For the sanitizers above all. */
static void any_damage_gives_samples_or_names_the_file(void **state)
{
    (void)state;
    struct random random = {1};
    for (int round = 0; round < 300; round++) {
        char text[] = "# pets\n,a,b,label\n0,1.5,20,dog\n1,-3,\"0.25\",cat\n2,4,1000,dog\n";
        static const char bytes[] = ",;\t \"\r\n#01.e-x";
        for (int change = 0; change <= round % 6; change++)
            text[random_next(&random) % (sizeof text - 1)] =
                bytes[random_next(&random) % (sizeof bytes - 1)];
        save("train.csv", text);
        struct dataset data;
        struct failure failure;
        if (dataset_load(&data, &everything, &failure) < 0)
            assert_true(strstr(failure.text, "train.csv") && strstr(failure.text, "line "));
        else
            assert_true(data.features > 0 && data.training.labels[0] < data.classes);
        dataset_free(&data);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_FOLDER(every_spelling_gives_the_same_samples),
        IN_A_FOLDER(what_is_wrong_or_ambiguous_is_named),
        IN_A_FOLDER(joined_frames_have_a_header),
        IN_A_FOLDER(a_flag_chooses_the_label),
        IN_A_FOLDER(the_test_file_must_match),
        IN_A_FOLDER(finds_the_usual_names),
        IN_A_FOLDER(one_file_is_split_by_the_seed),
        IN_A_FOLDER(a_test_file_without_labels_is_passed_over),
        IN_A_FOLDER(a_label_that_occurs_once_is_pointed_out),
        IN_A_FOLDER(each_measurement_gets_its_own_scale),
        IN_A_FOLDER(pixels_share_a_scale_and_make_an_image),
        IN_A_FOLDER(lines_are_counted_across_chunks),
        IN_A_FOLDER(refuses_what_has_no_end),
        cmocka_unit_test(numbers_agree_with_strtod),
        IN_A_FOLDER(any_damage_gives_samples_or_names_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
