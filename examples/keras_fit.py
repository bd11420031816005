"""Trains and evaluates a Keras model.

./dev example examples/keras_fit.py
"""

import keras
from keras import layers

import ladle.tensorflow
from examples import shapes


def main() -> None:
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((shapes.SIZE, shapes.SIZE, 3)),
            layers.Conv2D(16, 5, strides=2, activation="relu"),
            layers.Conv2D(32, 3, activation="relu"),
            layers.GlobalMaxPooling2D(),
            layers.Dense(shapes.CLASSES, activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.005), "sparse_categorical_crossentropy", metrics=["acc"])
    with (
        shapes.serve() as address,
        ladle.tensorflow.Loader(address, "train") as train,
        ladle.tensorflow.Loader(address, "test") as test,
    ):
        history = model.fit(
            train.dataset,
            validation_data=test.dataset,
            steps_per_epoch=100,
            epochs=3,
            shuffle=False,  # The server does that.
            callbacks=[train.callback()],
            verbose=2,
        )
        print(f"a checkpoint would resume at step {train.state_dict()['step']}")
        print(f"waited {train.wait_seconds:.2f} s for data")
    print(f"test accuracy: {history.history['val_acc'][-1]:.3f}")


if __name__ == "__main__":
    main()
