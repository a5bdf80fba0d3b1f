"""What a reader of the page or the PDF must know to read its tables."""

from ntkvar.report.comparison import TOLERANCE_RULE

KEY = (
    "h is the width of a network. A row such as lin-c names a regime (lin is linearised) and a "
    "variant: members differ only in their kernel (c), only in their initial function (a), or in "
    "both (no suffix). V is their variance, and V^c and V^a are its parts from each source."
)
CELL_KEY = (
    "Each cell has our value first and the paper's last. A dagger marks a calibration cell. "
    "Reduced cells are grey, and never bold."
)
NAMES = {
    "gd, sgd": "Networks trained by gradient descent on full batches, or on mini-batches.",
    "lin, sgd-lin": (
        "The same, with each network replaced by its linearisation in the weights, which learns "
        "through a fixed neural tangent kernel."
    ),
    "-c": (
        "Members start from the zero function, and differ only in their kernel. So lin-c is the "
        "linearised ensemble of that kind, and lin is the plain one, whose members differ in both."
    ),
    "-a": "Members share one kernel, and differ only in their initial function.",
    "-i": (
        "Members share one kernel, and start from what their own kernel makes of their initial "
        "function. They keep only the interaction of the two noises."
    ),
    "V": (
        "The variance of the members' outputs, summed over outputs and averaged over the test set."
    ),
    "V^a, V^c, V^i": (
        "The parts of V that come from the initial function, from the kernel, and from their "
        "interaction. V^cor is a correction of the same order, and V^res is the remainder."
    ),
    "AUROC": (
        "How well the members' disagreement tells a set of unfamiliar images from the test set: 1 "
        "is perfect, and 0.5 is chance. Each column that is named after a data set holds one."
    ),
    "FM, EM, KM": "Fashion-MNIST, EMNIST and KMNIST.",
    "C10, C100, TIN": "CIFAR-10, CIFAR-100 and Tiny ImageNet.",
    "Test (%)": "The accuracy of the members' mean output on the test set.",
    "h, L, Θ": "The width, the number of weight layers, and the kernel.",
    "R(f)": "The gap between the variances of trained and linearised ensembles, over V^c + V^i.",
    "PNC": (
        "The procedural-noise-correcting predictor, which removes the noise of initialisation by "
        "training two networks in place of an ensemble."
    ),
}
JUDGEMENTS = {
    "agrees": (
        "Every cell and claim that is decided at the paper's size agrees. With “mostly”, more than "
        "half do; “disagrees” is the reverse. Italics mark a verdict from reduced sizes."
    ),
    "test, calibration": (
        "The paper omits some settings, such as the activation. Only calibration cells could guide "
        "our choice of them. Test cells guided nothing."
    ),
    "paper's settings": (
        "The model, data, ensemble and training are the paper's, or the assumed ones where it is "
        "silent. There may be fewer repeats, more members than an assumed number, TF32, and as few "
        "as 2,000 images a set."
    ),
    "full size": (
        "The same but for shortcuts, which are larger steps or bfloat16, and their effect on that "
        "cell was measured to be under half its tolerance."
    ),
    "reduced": (
        "Anything else differs, as the notes under each table say. Such a cell says little about "
        "the paper. What a note gives as the paper's value may be our assumed one."
    ),
    "stand-in": (
        "Other images took the place of one of the paper's data sets. Such a result shows only "
        "that the pipeline works, and counts as not run."
    ),
    "within, outside": TOLERANCE_RULE,
    "s.e.": (
        "Our number's standard error, from sampling members and images. After ± stands the "
        "standard deviation over repeats."
    ),
}
