"""Operations whose derivative the user writes."""


class Function:
    pass
